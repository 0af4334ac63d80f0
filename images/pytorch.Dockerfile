# PyTorch with lwsboot in front. The bundle has its own Python, so the image's packages stay as they are.
ARG LWSBOOT=lwsboot:0.2.0
ARG BASE=pytorch/pytorch:latest

FROM ${LWSBOOT} AS lwsboot
USER 0
RUN mkdir /links && ln -s /opt/lwsboot/bin/lwsboot /links/

FROM ${BASE}
COPY --from=lwsboot /opt/lwsboot /opt/lwsboot
COPY --from=lwsboot /links/ /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/lwsboot", "run", "--"]
# Setting an ENTRYPOINT clears the base's CMD.
CMD ["/bin/bash"]
