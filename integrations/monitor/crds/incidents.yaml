apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: incidents.monitor.lwsboot
spec:
  group: monitor.lwsboot
  scope: Namespaced
  names: {kind: Incident, plural: incidents, singular: incident}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Time, type: string, jsonPath: .spec.time}
        - {name: Job, type: string, jsonPath: .spec.job.name}
        - {name: Pod, type: string, jsonPath: .spec.pod}
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Cause, type: string, jsonPath: .spec.code}
        - {name: Seconds lost, type: integer, jsonPath: .spec.secondsLost}
        - {name: Message, type: string, jsonPath: .spec.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: One failure, stall or stuck start of a multi-host job. It holds lines of the job's log.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [job, type, time, code, message]
              properties:
                job:
                  description: The job. It may have been deleted since.
                  type: object
                  required: [kind, name, uid]
                  properties:
                    kind: {type: string}
                    name: {type: string}
                    uid: {type: string}
                group: {type: string, description: The job's group. It is empty if all groups fail together.}
                type: {type: string, description: "failure, stall or stuck-start."}
                time: {type: string, format: date-time, description: When the group stopped working.}
                code: {type: string, description: "The cause, as a verdict of `lwsboot status`."}
                pod: {type: string, description: "The pod at fault, if one is known."}
                node: {type: string, description: That pod's node.}
                message: {type: string, description: What happened. It may quote the pod's log.}
                fix: {type: string, description: What to do about it.}
                lines:
                  description: The last lines of the pod's log, with secrets masked.
                  type: array
                  items: {type: string}
                secondsLost:
                  description: The time until the group ran again, or until its next incident. It is absent until it runs.
                  type: integer
                repeats: {type: integer, description: Later incidents of the job that came too fast to be written.}
                lastRepeat: {type: string, format: date-time, description: The time of the last of those.}
                exits:
                  description: Checksums of the container exits that are part of it, so that none is recorded twice.
                  type: array
                  items: {type: string}
