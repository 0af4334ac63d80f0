# TensorFlow with lwsboot in front. The bundle has its own Python, so the image's packages stay as they are.
ARG LWSBOOT=lwsboot:0.2.0
ARG BASE=tensorflow/tensorflow:2.22.0

FROM ${LWSBOOT} AS lwsboot
USER 0
RUN mkdir /links && ln -s /opt/lwsboot/bin/lwsboot /links/

FROM ${BASE}
COPY --from=lwsboot /opt/lwsboot /opt/lwsboot
COPY --from=lwsboot /links/ /usr/local/bin/
# `python train.py` doesn't show its framework, so the image names it.
ENV LWSBOOT_FRAMEWORK=tensorflow
ENTRYPOINT ["/usr/local/bin/lwsboot", "run", "--"]
# Setting an ENTRYPOINT clears the base's CMD.
CMD ["/bin/bash"]
