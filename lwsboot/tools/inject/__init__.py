"""Adds lwsboot to a manifest, and leaves the rest of its text as it is written.

Start reading at `steps.inject`, and then at `injection.Injection.run`. The steps come in this order:

1. Read the file. `manifest_editor` keeps a draft of each document, which is the document as plain data to edit.
   `unplanned` accounts for the objects that can't be planned.
2. Select the containers (`selection`). `whole_jobs` checks that a job gets lwsboot in every pod or in none. For a
   script, `script_placement` decides whether lwsboot goes in front of the launcher or in front of the whole script.
3. Edit the drafts. `dns_names` gives the pods names, `wrapping` changes the command, `additions` adds the init
   container and the volumes, and `pod_facts` sets what a pod can't find out by itself. `roll_call` decides whether the
   roll call is safe. A ConfigMap or a runtime that other jobs may use is edited only as a copy (`copies`).
4. Write the difference between the documents and their drafts into the text (`new_objects`).
5. Plan the result (`findings`). If lwsboot or the roll call makes a workload worse, go back to step 3 without it.
6. With `--simplify`, take out what lwsboot makes needless (`simplify`).

A function whose name starts with `why_` returns a reason in words, or an empty string if there is none.
"""
