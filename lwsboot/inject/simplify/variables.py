"""Variables that only the removed flags referred to, and those that the controller or lwsboot sets anyway."""

import re
from collections.abc import Iterator, Sequence

from lwsboot.derive import frameworks
from lwsboot.inject.manuscript import Manuscript
from lwsboot.inject.simplify import cutting
from lwsboot.inject.simplify.survey import Job, Run
from lwsboot.inject.written import Text
from lwsboot.manifest import draft
from lwsboot.manifest.draft import Change
from lwsboot.plan.container import Container

# A program may read these by itself, though the manifest doesn't show it.
_CONVENTIONAL = re.compile(r"MASTER_(ADDR|PORT)|(NODE_|LOCAL_|GROUP_)?RANK|WORLD_SIZE|HOSTNAME|POD_(IP|NAME|NAMESPACE)")
_RUNS_NOTHING = r"(?:[^`(]|\(\(|\((?:[A-Z_][A-Z0-9_]*|hostname)\))*"


def remove(manuscript: Manuscript, job: Job) -> list[str]:
    cuts, removed = cutting.Cuts(), list[str]()
    for container, runs in job.containers.items():
        if container.workload.spec_source is not container.workload.source:  # Its env is several objects' work.
            continue
        needless = _Needless(container, runs, job.freed)
        data = manuscript.container(container)
        if needless.entries:
            data["env"] = [each for each in draft.items(data, "env") if each.get("name") not in needless.entries]
            if not data["env"]:
                del data["env"]
        cuts.add(container, needless.statements)
        removed += (f"${name}" for name in needless.names)
    cuts.apply(manuscript, job)
    return removed


class _Needless:
    def __init__(self, container: Container, runs: Sequence[Run], freed: set[str]) -> None:
        self.names: list[str] = []
        self.entries: set[str] = set()
        self.statements: list[tuple[Text, Change | None]] = []
        self._container = container
        self._values = {each["name"].text(): each["value"].text() for each in container.node["env"]}
        self._rest = draft.flow(draft.of(container.node)) + "".join(each.text() for each in container.files.values())
        self._gone = ""
        used = [framework for run in runs for framework in frameworks.of(run.launch)]
        supplied = {each.variable for framework in used for each in framework.supplied}
        for name in (each for each in self._values if all(each in run.pod.env_before for run in runs)):
            self._remove_entry(name)
        prefixes = tuple(prefix for framework in used for prefix in framework.variables)
        waiting = sorted({*freed, *supplied} - {""}) if all(map(_runs_only_launchers, runs)) else []
        while waiting:
            name = waiting.pop()
            is_read = _CONVENTIONAL.fullmatch(name) or name.startswith((*prefixes, "NCCL_", "LWS"))
            if not is_read and self._mentions(name) == 1:
                waiting += re.findall(r"[A-Za-z_]\w*", self._remove(name))

    def _mentions(self, name: str) -> int:
        pattern = rf"(?:(?<!\w)|(?<=\\[nt])){name}(?!\w)"
        return len(re.findall(pattern, self._rest)) - len(re.findall(pattern, self._gone))

    def _remove_entry(self, name: str) -> str:
        self.names.append(name)
        self.entries.add(name)
        self._gone += f" {name} {self._values[name]} "
        return self._values[name]

    def _remove(self, name: str) -> str:
        """Returns the value, whose own references may now be needless too."""
        if name in self._values:
            return self._remove_entry(name)
        for text in self._scripts():
            script = text.value(self._container)
            found = re.search(rf"(?m)(?:^|(?<=;))[ \t]*((?:export[ \t]+)?{name}=({cutting.WORD}))", script)
            is_plain = found and "<<" not in script and re.fullmatch(_RUNS_NOTHING, found[2])
            if found and is_plain and (change := cutting.statement(script, *found.span(1))):
                self.names.append(name)
                self.statements.append((text, change))
                self._gone += f" {found[1]} "
                return found[2]
        return ""

    def _scripts(self) -> Iterator[Text]:
        for field in ("command", "args"):
            yield from (Text(field, at) for at in range(len(self._container.node[field].texts())))


def _runs_only_launchers(run: Run) -> bool:
    """Another script or Python program may read any variable."""
    others = (call for call in run.every_call if call.program != "lwsboot" and not frameworks.launchers([call]))
    return any(run.launchers()) and not any(call.interpreter or call.may_be_a_shell_script for call in others)
