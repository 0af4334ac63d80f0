# JAX with lwsboot in front. It runs on CPUs; for accelerators, give JAX="jax[cuda12]" or JAX="jax[tpu]".
ARG LWSBOOT=lwsboot:0.2.0
ARG BASE=python:3.11-slim

FROM ${LWSBOOT} AS lwsboot

FROM ${BASE}
ARG JAX=jax==0.10.2
RUN pip install --no-cache-dir "${JAX}"
COPY --from=lwsboot /opt/lwsboot /opt/lwsboot
RUN ln -s /opt/lwsboot/bin/lwsboot /usr/local/bin/
# `python train.py` doesn't show its framework, so the image names it.
ENV LWSBOOT_FRAMEWORK=jax
ENTRYPOINT ["/usr/local/bin/lwsboot", "run", "--"]
# Setting an ENTRYPOINT clears the base's CMD.
CMD ["/bin/bash"]
