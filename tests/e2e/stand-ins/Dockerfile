# Stand-ins for vendors' images. The frameworks are mounted by hostPath, since images load into RAM.
FROM python:3.11-slim AS pytorch
CMD ["/bin/bash"]

FROM pytorch AS tensorflow

FROM pytorch AS vllm
RUN apt-get update && apt-get install -y --no-install-recommends libnuma1 && rm -rf /var/lib/apt/lists
ENTRYPOINT ["vllm", "serve"]

FROM pytorch AS mpi
RUN apt-get update && apt-get install -y --no-install-recommends openmpi-bin openssh-client openssh-server \
 && rm -rf /var/lib/apt/lists && mkdir -p /run/sshd \
 && printf 'StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n' >>/etc/ssh/ssh_config \
 && echo 'StrictModes no' >>/etc/ssh/sshd_config

# For the init container that the Training Operator gives a PyTorchJob's workers.
FROM pytorch AS nslookup
RUN printf '#!/bin/sh\nexec getent hosts "$1"\n' >/usr/local/bin/nslookup && chmod +x /usr/local/bin/nslookup

FROM python:3.11-slim AS compiler
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev musl-tools
COPY report.c preload.c /
RUN mkdir -p /static /musl/lib \
 && gcc -static -o /static/report /report.c \
 && musl-gcc -o /musl/report /report.c \
 && musl-gcc -shared -fPIC -o /musl/preload.so /preload.c \
 && cp -L /lib/ld-musl-*.so.1 /musl/lib/

FROM scratch AS musl
COPY --from=compiler /musl /

FROM scratch AS static
COPY --from=compiler /static /
