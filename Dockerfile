# The lwsboot image: an ENTRYPOINT to build on, and the source of the bundle that `lwsboot install` copies.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends binutils gcc libc6-dev
COPY pyproject.toml README.md LICENSE /source/
COPY lwsboot /source/lwsboot
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source \
 && pip install --no-cache-dir "$(echo /wheel/*.whl)[watchdog]" \
 && PYTHONNODEBUGRANGES=1 python -m lwsboot.bundle.build /opt/lwsboot
ARG EXTRAS=""
# The wheels of the two parsers come with several megabytes of debugging symbols.
RUN pip install --no-cache-dir --no-compile --ignore-installed --root /installed "$(echo /wheel/*.whl)${EXTRAS}" \
 && find /installed -name '*.so' \( -path '*/tree_sitter*' -o -path '*/yaml/*' \) -exec strip --strip-unneeded {} +

FROM ${BASE}
COPY --from=build /opt/lwsboot /opt/lwsboot
COPY --from=build /installed/ /
ARG NEVER_IMPORTED="tests?|pip|setuptools|pkg_resources|wheel|distutils|ensurepip|venv|lib2to3|idlelib|tkinter|turtle\
|turtledemo|pydoc|pydoc_data|unittest|doctest|sqlite3|curses|dbm|xml|xmlrpc|wsgiref|_pydecimal"
# Without bytecode, a read-only root would compile every module again at each start.
# It is a tenth smaller without the column numbers, which only tracebacks use.
RUN python -c "import site, sysconfig; print(sysconfig.get_path('stdlib'), *site.getsitepackages(), sep='\n')" \
  | PYTHONNODEBUGRANGES=1 python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -i - \
      -x "/(${NEVER_IMPORTED})(/|\\.py)"
USER 65532:65532
ENTRYPOINT ["lwsboot", "run", "--"]
