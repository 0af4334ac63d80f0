"""Makes the bundle from the running Python: `python -m lwsboot.bundle.build DIR`.

It needs glibc 2.34 or newer, cc, strip and py-spy.
"""

import compileall
import importlib.util
import os
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from lwsboot.agent.watchdog import py_spy
from lwsboot.bundle import CLUSTER_COMMANDS

_PACKAGES = ("lwsboot", "click", "tenacity", "psutil", "dns", "yaml", "tree_sitter", "tree_sitter_bash")
_UNUSED = shutil.ignore_patterns(
    # Nothing reads these at run time.
    *("__pycache__", "test", "tests", "site-packages", "dist-packages", "config-*", "sitecustomize.py", "*.pyi", "*.c"),
    # lwsboot imports none of these parts of the standard library.
    *("ensurepip", "venv", "distutils", "lib2to3", "idlelib", "tkinter", "turtle*", "pydoc*", "unittest", "doctest.py"),
    *("sqlite3", "curses", "dbm", "xml", "xmlrpc", "wsgiref", "multiprocessing", "zoneinfo"),
    *("_pydecimal.py", "_pyrepl"),
    # It works without these extension modules.
    *("_test*.so", "_xx*.so", "xx*.so", "_tkinter*.so", "_sqlite3*.so", "_curses*.so", "_*dbm*.so", "readline*.so"),
    *("_ctypes*.so", "_codecs_*.so", "_multi*.so", "_bz2*.so", "_lzma*.so", "_zstd*.so", "_crypt*.so", "nis*.so"),
    *("pyexpat*.so", "_elementtree*.so", "ossaudiodev*.so", "audioop*.so", "_uuid*.so", "_yaml*.so"),
)
_START_SCRIPT = """\
import sys

sys.path.append(__file__.rpartition("/")[0] + "/packages")
from lwsboot.__main__ import main

main()
"""
# Imports are late, so a module that the pruning took would otherwise be missed only in a pod.
_CHECK_SCRIPT = """\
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
    """Writes a Python with lwsboot to root/runtime, and a static launcher for it to root/bin/lwsboot."""
    runtime = root / "runtime"
    _copy_modules(runtime)
    _copy_interpreter(runtime)
    _copy_watchdogs_files(runtime)
    _compile_launcher(root / "bin")
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    _check_imports(runtime)


def _copy_modules(runtime: Path) -> None:
    """Copies the standard library and the packages as bytecode, and writes the script that starts lwsboot."""
    standard_library = runtime / "lib" / f"python{sysconfig.get_python_version()}"
    shutil.copytree(sysconfig.get_path("stdlib"), standard_library, ignore=_UNUSED, ignore_dangling_symlinks=True)
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin, f"{name} is not installed"
        shutil.copytree(Path(spec.origin).parent, runtime / "packages" / name, ignore=_UNUSED)
    for name in CLUSTER_COMMANDS:
        shutil.rmtree(runtime / "packages/lwsboot/tools" / name)
        (runtime / f"packages/lwsboot/cli/{name}.py").unlink()
    _keep_only_bytecode(standard_library, runtime, optimize=2)
    for part in ("core", "agent", "tools"):
        _keep_only_bytecode(runtime / "packages" / "lwsboot" / part, runtime, optimize=2)
    _keep_only_bytecode(runtime / "packages", runtime, optimize=0)  # The other docstrings are help and error texts.
    (runtime / "lwsboot-start.py").write_text(_START_SCRIPT)


def _keep_only_bytecode(folder: Path, runtime: Path, optimize: int) -> None:
    """Replaces each module by its bytecode.

    Bytecode without its source is never checked against it, so a copy that resets mtimes costs nothing.
    """
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    all_compiled = compileall.compile_dir(
        folder, quiet=1, legacy=True, optimize=optimize, invalidation_mode=mode, stripdir=str(runtime)
    )
    if not all_compiled:
        raise SystemExit("some modules did not compile")
    for source in folder.rglob("*.py"):
        source.unlink()


def _copy_interpreter(runtime: Path) -> None:
    """Copies Python and the shared libraries that it and the extension modules need, and strips them all."""
    (runtime / "bin").mkdir()
    python = shutil.copy(sys.executable, runtime / "bin" / "python")
    extension_modules = list(runtime.rglob("*.so"))
    libraries = []
    for name, source in _shared_libraries([Path(sys.executable), *extension_modules]).items():
        libraries.append(shutil.copy(source, runtime / "lib" / name))
    subprocess.run(["strip", "--strip-unneeded", python, *extension_modules, *libraries], check=True)


def _copy_watchdogs_files(runtime: Path) -> None:
    """Copies py-spy, and the hook for the workload's Python. That may be any release, so the hook stays source code."""
    program = py_spy.find_program(os.environ)
    if not program:
        raise SystemExit("the bundle needs py-spy: pip install py-spy")
    subprocess.run(["strip", "-o", runtime / "bin" / "py-spy", program], check=True)
    hook = Path("lwsboot/agent/watchdog/python_hook/sitecustomize.py")
    shutil.copy(Path(__file__).parents[2] / hook, runtime / "packages" / hook)


def _shared_libraries(binaries: list[Path]) -> dict[str, Path]:
    """Returns the path of the dynamic loader and of each library that the binaries need, by its name in the bundle."""
    listing = subprocess.run(["ldd", *binaries], check=True, capture_output=True, text=True).stdout
    libraries = {name: Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    libraries["ld-linux.so"] = Path(re.findall(r"(?m)^\s+(/\S*/ld\S+) \(", listing)[0])
    # glibc opens this one by itself when a thread exits, so ldd doesn't list it.
    libraries["libgcc_s.so.1"] = libraries["libc.so.6"].with_name("libgcc_s.so.1")
    return libraries


def _compile_launcher(directory: Path) -> None:
    directory.mkdir()
    source = Path(__file__).with_name("launcher.c")
    subprocess.run(["cc", "-static", "-Os", "-s", "-Wall", "-o", directory / "lwsboot", source], check=True)


def _check_imports(runtime: Path) -> None:
    """Runs the check script with the bundle's own loader, libraries and Python."""
    libraries = runtime / "lib"
    loader = [str(libraries / "ld-linux.so"), "--inhibit-cache", "--library-path", str(libraries)]
    python = [str(runtime / "bin" / "python"), "-I", "-S", "-B"]
    subprocess.run([*loader, *python, "-c", _CHECK_SCRIPT, str(runtime)], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve())
