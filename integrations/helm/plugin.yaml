# Helm 4 takes only a plugin as a post-renderer. This one hands its arguments to the lwsboot on your PATH.
apiVersion: v1
type: postrenderer/v1
name: lwsboot
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render.sh
