"""Makes a manifest from a seed, spelt in the ways in which YAML and JSON allow it."""

import json
import random
import re

from tests.support.manifests import job, jobset, lws, replicated, service, statefulset, template


class Raw(str):
    """A scalar that is written just so."""

    def __repr__(self):
        return f"Raw({self})"


NUMBERS = [Raw(each) for each in ("0o400", "0400", "3_600", "0x1F", "0b101", "+30", "60", '!!int "45"')]
IN_JSON = [Raw(each) for each in ("1e-05", "1.0e-8", "12345678901234567890", "-0.0", "1E3", "null", "true")]
IN_YAML = [
    *IN_JSON,
    *NUMBERS,
    *map(Raw, ("~", "yes", "Off", "N", ".5", "1_0.5", "2001-01-01", "1:20", "!!str 3", "1.2.3")),
]
TEXTS = [
    "on",
    "1e3",
    "0o7",
    "",
    "a: b",
    "# no comment",
    "für 😀",
    "it's",
    'a "b"',
    "a\tb",
    "two\nlines\n",
    "~",
    "<<",
    "\x85",
]
LAUNCHES = [
    "torchrun train.py",
    "exec torchrun --nproc-per-node 1 \\\n  train.py --note 'it''s \"so\"'",
    "cd /work && A=1 python3 -m torch.distributed.run train.py",
    'if [ "$MODE" = test ]; then exit 1; fi; torchrun train.py',
    "for epoch in 1 2; do torchrun train.py; done",
]
PREAMBLES = ["", "set -e\n\n", 'echo "step #1: für $(MODE) $$HOME"\n', "# torchrun is below\npip install\tx\n"]


class Generator:
    def __init__(self, seed):
        self.random, self.name = random.Random(seed), f"m{seed}"
        self.is_json = self.chance(0.2)
        self.anchors, self.count = [], 0

    def chance(self, likelihood):
        return self.random.random() < likelihood

    def pick(self, options):
        return self.random.choice(options)

    # What it says.

    def pod(self):
        main = {"name": "main", "image": "my-image:1", "env": [{"name": "MODE", "value": "train"}]}
        main["env"] += [{"name": f"V{at}", "value": self.pick(TEXTS)} for at in range(self.pick([0, 1, 3]))]
        script = self.pick(PREAMBLES) + self.pick(LAUNCHES) + self.pick(["", "\n"])
        main |= self.pick(
            [
                {"command": ["torchrun", "train.py", self.pick(TEXTS)]},
                {"args": ["torchrun", "train.py"]},
                {"command": ["bash", "-c", script]},
                {"command": ["sh", "-c"], "args": [script]},
            ]
        )
        main |= self.pick([{}, {"volumeMounts": None}, {"volumeMounts": []}, {"resources": None}])
        pod = {"containers": [main], "terminationGracePeriodSeconds": 30 if self.is_json else self.pick(NUMBERS)}
        if self.chance(0.4):
            pod["containers"].append({"name": self.pick(["logs", "lwsboot-install"]), "image": "x", "env": main["env"]})
        secret = {"secretName": "s", "defaultMode": 256 if self.is_json else self.pick(NUMBERS[:2])}
        volume = {
            "name": self.pick(["s", "lwsboot", "lwsboot-podinfo"]),
            **self.pick([{"secret": secret}, {"emptyDir": {}}]),
        }
        first = {"name": "first", "image": "x", "command": ["true"]}
        pod |= self.pick([{}, {"volumes": None}, {"volumes": []}, {"volumes": [volume]}, {"initContainers": [first]}])
        return pod

    def workload(self, name):
        pod, size = self.pod(), self.pick([2, 3])
        other = pod if self.chance(0.7) else self.pod()
        leader = template(name, other, self.pick([None, {"env.lwsboot/A": "own"}]))
        made = self.pick(
            [
                job(name, size, {**pod, "subdomain": self.pick([name, None])}),
                statefulset(name, size, pod),
                lws(name, size, pod),
                lws(name, size, pod, shape={"leaderTemplate": leader}),
                jobset(name, replicated("a", 1, size, pod), replicated("b", self.pick([1, 2]), 2, other)),
            ]
        )
        made["metadata"] |= self.pick([{}, {"annotations": {"env.lwsboot/A": "set"}}, {"creationTimestamp": None}])
        return made

    def bystander(self, workload):
        values = {f"v{at}": self.pick([*(IN_JSON if self.is_json else IN_YAML), *TEXTS]) for at in range(4)}
        keys = {} if self.is_json else {Raw("on"): 1, Raw("0x10"): 2}
        spec = {**values, **keys, "copy": workload["spec"] if self.chance(0.5) else None}
        return {"apiVersion": "example.com/v1", "kind": "Trial", "metadata": {"name": f"{self.name}-t"}, "spec": spec}

    def text(self):
        first = self.workload(f"{self.name}-a")
        objects = [first, self.bystander(first), self.workload(f"{self.name}-b"), service(f"{self.name}-a")]
        objects = objects[: self.pick([1, 2, 2, 3, 4 if first["kind"] in ("Job", "StatefulSet") else 3])]
        self.random.shuffle(objects)
        if self.chance(0.4):
            objects = [{"apiVersion": "v1", "kind": "List", "items": objects}]
        if self.is_json:
            text = self.pick(["", "\n"]).join(map(self.json, objects))
        else:
            text = self.pick(["", "---\n", "# café\n"]) + "--- # next\n".join(map(self.document, objects))
        text = text.rstrip("\n") if self.chance(0.2) and not text.endswith("\n\n") else text
        return text.replace("\n", "\r\n") if self.chance(0.15) else text

    # How it is spelt.

    def json(self, value):
        def marked(each):
            if isinstance(each, dict):
                return {key: marked(child) for key, child in each.items()}
            return [*map(marked, each)] if isinstance(each, list) else f"@{each}@" if isinstance(each, Raw) else each

        text = json.dumps(marked(value), indent=self.pick([None, 2, "\t"]), ensure_ascii=self.chance(0.5))
        return re.sub(r'"@([^@"]*)@"', r"\1", text).replace("\x85", "\\u0085")

    def document(self, value):
        self.anchors = []
        return self.entries(value, "", may_merge=False)

    def anchored(self, value, write):
        """An alias if the same value has been written before."""
        earlier = [name for name, other in self.anchors if repr(other) == repr(value)]
        if earlier and self.chance(0.8):
            return f"*{self.pick(earlier)} ", None
        self.count += 1
        name = f"a{self.count}" if self.chance(0.5 if isinstance(value, dict | list | str) else 0) else ""
        text = write()
        self.anchors += [(name, value)] if name else []
        return f"&{name} " if name else "", text

    def inline(self, value):
        if isinstance(value, Raw):
            return value
        if not isinstance(value, str):
            return self.pick(["null", "~"]) if value is None else json.dumps(value)
        if re.fullmatch(r"[a-z][-\w./]{3,}", value) and value not in ("true", "false", "null") and self.chance(0.8):
            return value
        return "'" + value.replace("'", "''") + "'" if value.isprintable() and self.chance(0.5) else self.quoted(value)

    def quoted(self, value):
        return json.dumps(value, ensure_ascii=False).replace("\x85", "\\N")

    def flow(self, value):
        def write():
            if isinstance(value, dict):
                return "{" + ", ".join(f"{self.inline(key)}: {self.flow(each)}" for key, each in value.items()) + "}"
            if isinstance(value, list):
                return "[" + ", ".join(map(self.flow, value)) + (", " if value and self.chance(0.1) else "") + "]"
            return self.inline(value)

        before, text = self.anchored(value, write)
        return before + (text or "")

    def comment(self):
        return self.pick(["", "", "", " # a-b: c", "\t# für"])

    def long_text(self, value, indent):
        lines = value.removesuffix("\n").split("\n")
        ending = "" if value.endswith("\n") else "-"
        if self.chance(0.3):
            folded = re.sub(
                r"(?<=\w) (?=\w)", lambda _: self.pick([" ", f"\n{indent}", f" \\\n{indent}"]), self.quoted(value)
            )
            return folded + "\n"
        if len(lines) == 1 and self.chance(0.5):
            return f">{ending}\n{indent}" + lines[0].replace(" t", f"\n{indent}t") + "\n"
        return f"|{ending}{self.pick(['', ' # why'])}\n" + "".join((line and indent + line) + "\n" for line in lines)

    def child(self, value, indent, of_mapping):
        """What follows a key's colon, or a dash."""
        deeper = indent + self.pick(["  ", "    "])
        if value is None and self.chance(0.5):
            return "\n"
        if isinstance(value, str) and "torch" in value and " " in value and self.chance(0.8):
            before, text = self.anchored(value, lambda: self.long_text(value, deeper))
            return f" {before}" + (text or "\n")
        if not (isinstance(value, dict | list) and value) or self.chance(0.15):
            start = self.pick([" ", " ", " ", f" # the-value\n{deeper}"])
            return start + self.flow(value).rstrip() + self.comment() + "\n"
        if isinstance(value, list):
            own = indent if of_mapping and self.chance(0.5) else deeper
            before, text = self.anchored(
                value, lambda: "".join(f"{own}-{self.child(each, own, False)}" for each in value)
            )
        else:
            before, text = self.anchored(value, lambda: self.entries(value, deeper))
            if text and not before and not of_mapping and self.chance(0.8):
                return text[len(indent) + 1 :]
        return f" {before}".rstrip() + self.comment().replace("\t", " ") + "\n" + (text or "")

    def entries(self, value, indent, may_merge=True):
        def entry(key, each):
            if self.chance(0.03):
                return f"{indent}? {self.inline(key)}\n{indent}:{self.child(each, indent, True)}"
            gap = self.pick(["", "", "", "", "", "\n", f"{indent}# note\n"]) if key != next(iter(value)) else ""
            return f"{gap}{indent}{self.inline(key)}:{self.child(each, indent, True)}"

        def own(keys):
            return "".join(entry(key, value[key]) for key in keys)

        alike = [(name, other) for name, other in self.anchors if isinstance(other, dict) and other]
        alike = [(name, other) for name, other in alike if other.keys() <= value.keys()]
        if may_merge and alike and self.chance(0.7):
            name, other = self.pick(alike)
            merge = f"{indent}<<: {self.pick(['*{}', '[*{}]']).format(name)}\n"
            return merge + own(key for key in value if key not in other or repr(other[key]) != repr(value[key]))
        if may_merge and len(value) > 1 and self.chance(0.1):
            *_, last = value  # The later `<<` wins over the decoy.
            head = f"{indent}{self.inline(last)}: decoy\n" + own(key for key in value if key != last)
            return head + f"{indent}<<: {self.flow({last: value[last]})}\n"
        return own(value)
