"""Makes the bundle from the running Python: `python -m lwsboot.bundle.build DIR`. Needs glibc 2.34, cc and strip."""

import compileall
import importlib.util
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_PACKAGES = ("lwsboot", "click", "tenacity", "psutil", "dns", "yaml", "tree_sitter", "tree_sitter_bash")
_UNUSED = shutil.ignore_patterns(
    *("__pycache__", "test", "tests", "site-packages", "dist-packages", "config-*", "sitecustomize.py", "*.pyi", "*.c"),
    *("ensurepip", "venv", "distutils", "lib2to3", "idlelib", "tkinter", "turtle*", "pydoc*", "unittest", "doctest.py"),
    *(
        "sqlite3",
        "curses",
        "dbm",
        "xml",
        "xmlrpc",
        "wsgiref",
        "multiprocessing",
        "zoneinfo",
        "_pydecimal.py",
        "_pyrepl",
    ),
    *("_test*.so", "_xx*.so", "xx*.so", "_tkinter*.so", "_sqlite3*.so", "_curses*.so", "_*dbm*.so", "readline*.so"),
    *("_ctypes*.so", "_codecs_*.so", "_multi*.so", "_bz2*.so", "_lzma*.so", "_zstd*.so", "_crypt*.so", "nis*.so"),
    *("pyexpat*.so", "_elementtree*.so", "ossaudiodev*.so", "audioop*.so", "_uuid*.so", "_yaml*.so"),
)
_START = """\
import sys

sys.path.append(__file__.rpartition("/")[0] + "/packages")
from lwsboot.__main__ import main

main()
"""
# Imports are late, so a module that the pruning took would otherwise be missed only in a pod.
_CHECK = """\
import importlib, pkgutil, sys

sys.path.append(sys.argv[1] + "/packages")
import dns.message, dns.query, lwsboot, psutil, yaml

for module in pkgutil.walk_packages(lwsboot.__path__, "lwsboot."):
    if module.name != "lwsboot.bundle.build":
        importlib.import_module(module.name)
assert dns.message.from_wire(dns.message.make_query("a", 65280).to_wire())
assert lwsboot.core.frameworks.recognise(["sh", "-c", "torchrun x"])
assert all(path.startswith(sys.argv[1]) for path in sys.path), sys.path
"""


def build(root: Path) -> None:
    runtime = root / "runtime"
    standard_library = runtime / "lib" / f"python{sysconfig.get_python_version()}"
    shutil.copytree(sysconfig.get_path("stdlib"), standard_library, ignore=_UNUSED, ignore_dangling_symlinks=True)
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin, f"{name} is not installed"
        shutil.copytree(Path(spec.origin).parent, runtime / "packages" / name, ignore=_UNUSED)
    _keep_only_bytecode(standard_library, runtime, optimize=2)
    _keep_only_bytecode(runtime / "packages", runtime, optimize=0)  # Their docstrings are help and error texts.
    (runtime / "lwsboot-start.py").write_text(_START)

    for directory in (root / "bin", runtime / "bin"):
        directory.mkdir()
    python = Path(shutil.copy(sys.executable, runtime / "bin" / "python"))
    binaries = [python, *runtime.rglob("*.so")]
    for name, source in _libraries([Path(sys.executable), *binaries[1:]]).items():
        binaries.append(Path(shutil.copy(source, runtime / "lib" / name)))
    subprocess.run(["strip", "--strip-unneeded", *binaries], check=True)
    launcher = Path(__file__).with_name("launcher.c")
    subprocess.run(["cc", "-static", "-Os", "-s", "-Wall", "-o", root / "bin" / "lwsboot", launcher], check=True)
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    libraries = runtime / "lib"
    start = [libraries / "ld-linux.so", "--inhibit-cache", "--library-path", libraries, python, "-I", "-S", "-B"]
    subprocess.run([*map(str, start), "-c", _CHECK, str(runtime)], check=True)


def _keep_only_bytecode(folder: Path, runtime: Path, optimize: int) -> None:
    """Bytecode without its source is never checked against it, so a copy that resets mtimes costs nothing."""
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(
        folder, quiet=1, legacy=True, optimize=optimize, invalidation_mode=mode, stripdir=str(runtime)
    ):
        raise SystemExit("some modules did not compile")
    for source in folder.rglob("*.py"):
        source.unlink()


def _libraries(binaries: list[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *binaries], check=True, capture_output=True, text=True).stdout
    libraries = {name: Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    libraries["ld-linux.so"] = Path(re.findall(r"(?m)^\s+(/\S*/ld\S+) \(", listing)[0])
    # glibc opens this one by itself when a thread exits, so ldd doesn't list it.
    libraries["libgcc_s.so.1"] = libraries["libc.so.6"].with_name("libgcc_s.so.1")
    return libraries


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve())
