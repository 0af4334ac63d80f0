"""Makes random scripts. `launch` notes what it is given; `mystery`, `secret` and $HIDDEN no reader can know."""

ENV = {"RANK": "1", "SIZE": "4", "HOST": "llm-0-12.llm.ml", "EMPTY": "", "FLAGS": "--a 1  --b", "ODD": " x'y\"z "}
HIDDEN_VALUES = ["", "7", "two words", "--flag", "0"]
TEXTS, NUMBERS, ARRAYS = ["A", "B", "C"], ["N", "M"], ["XS", "YS"]
WATCHED = [*TEXTS, *NUMBERS, "RANK", "FLAGS"]


class Writer:
    def __init__(self, rng, with_unknowns):
        self.rng, self.with_unknowns = rng, with_unknowns
        self.sites = self.loops = 0
        self.functions, self.files = [], {}

    def pick(self, *choices, unknown=()):
        choice = self.rng.choice([*choices, *(unknown if self.with_unknowns else ())])
        return choice() if callable(choice) else choice

    def name(self):
        return self.pick(*TEXTS, *NUMBERS, *ENV, "UNSET", "1", "2", unknown=["HIDDEN", "HIDDEN"])

    def sum(self, depth=2):
        if not depth:
            return self.pick(
                "0", "1", "2", "7", "010", "N", "M", "RANK", "$SIZE", "${RANK}", "$#", "UNSET", unknown=["$(secret 3)"]
            )
        left, right = self.sum(self.rng.randrange(depth)), self.sum(self.rng.randrange(depth))
        sign = self.pick(*"+-*<>&|^", "==", "!=", "<=", "&&", "||")
        return self.pick(
            f"{left} {sign} {right}",
            f"{left} {sign} {right}",
            f"({left}) {self.pick('/', '%')} {self.pick('2', '-3', 'SIZE')}",
            f"-({left})",
            f"!{left}",
            f"({left} ? {right} : 5)",
            f"({left}) ** 2",
        )

    def pattern(self):
        return self.pick("*-", "-*", ".*", "*.", "?", "*", "llm", "[0-9]", "*[!0-9]", "$RANK", '"$RANK"', "x")

    def expansion(self, depth):
        name, array = self.name(), self.pick(*ARRAYS)
        operand = self.pick(
            "d", "", "d e", "$RANK", '"q r"', "--f=1", lambda: self.expansion(depth - 1) if depth else "9"
        )
        return self.pick(
            f"${name}",
            f"${{{name}}}",
            f"${{{name}}}",
            f"${{{name}{self.pick(':-', '-', ':+', '+')}{operand}}}",
            f"${{{self.pick(*TEXTS)}{self.pick(':=', '=')}{operand}}}",
            f"${{{name}{self.pick('#', '##', '%', '%%')}{self.pattern()}}}",
            f"${{{name}{self.pick('/', '//')}{self.pick('-', '.', 'l', ' ')}/{self.pick('_', '', '$RANK')}}}",
            f"${{{name}:{self.pick('1', '0:2', ' -2', '2:1', '40')}}}",
            f"${{{name}{self.pick('^^', ',,')}}}",
            f"${{#{name}}}",
            f"${{{array}[{self.pick('@', '*', '0', '1', 'RANK', '$SIZE')}]}}",
            f"${{{array}[@]{self.pick(':-d', ':+p', '+p')}}}",
            f"${{#{array}[@]}}",
            self.pick("$@", "$*", "$#", "$?", "${@:2}"),
            lambda: f"$(({self.sum()}))",
            lambda: f"$(echo {self.word(depth - 1) if depth else 'e'})",
            self.pick("$(seq 2)", "`echo t`", "$(echo a; echo b)"),
            unknown=["$(secret)", "`secret`", "$(secret | cat)", "$(mystery && echo yes)"],
        )

    def word(self, depth=1):
        def part():
            return self.pick(
                self.pick("a", "--flag", "--k=v", "8", "x:1", "a,b", "#1"[::-1], "é"),
                self.pick("'s  q'", "''", '""', "'$A'", '"#1"', r"\ ", r"\$A", r'"a\"b\n"', "'{\"k\": 1}'", "$'t'"),
                lambda: self.expansion(depth),
                lambda: f'"{self.expansion(depth)}"',
                lambda: f'"<{self.expansion(depth)} {self.expansion(depth)}>"',
            )

        return "".join(part() for _ in range(self.pick(1, 1, 1, 2, 3)))

    def words(self):
        return "".join(self.pick(" ", " ", "  ", " \\\n  ") + self.word() for _ in range(self.rng.randrange(4)))

    def condition(self):
        name, number = self.name(), self.pick("$RANK", '"$SIZE"', "${N:-0}", "1", "$#")
        return self.pick(
            f"[ {number} {self.pick('-eq', '-ne', '-lt', '-ge', '=', '!=')} {self.pick('0', '1')} ]",
            f'[ {self.pick("-z", "-n", "! -z", "")} "${name}" ]',
            f"[ -n ${name} ]",
            f'test "${name}" = {self.pick("1", "a", "x")}',
            f"[[ ${name} {self.pick('==', '!=')} {self.pattern()} ]]",
            f"[[ {number} -gt 1 {self.pick('&&', '||')} -z ${name} ]]",
            "[[ $HOST =~ -([0-9]+)\\. ]] && A=${BASH_REMATCH[1]}",
            lambda: f"(( {self.sum()} ))",
            lambda: f"! {self.pick('true', 'false', '[ a = b ]', unknown=['mystery'])}",
            lambda: f"{self.condition()} {self.pick('&&', '||')} {self.condition()}",
            self.pick("true", "false"),
            unknown=["mystery", "mystery", "[ -f /nowhere ]", "secret | grep -q 7"],
        )

    def launch(self):
        self.sites += 1
        prefix = self.pick("", "", "", "", lambda: f"{self.pick(*TEXTS)}={self.word()} ", "env B=e ", "nice ")
        redirect = self.pick(
            "", "", "", " 2>&1", " >/dev/null last", " | cat", " <<END\nlaunch 0 $A\nEND\n:", " # launch 0\n:"
        )
        return f"{prefix}launch {self.sites}{self.words()}{redirect}"

    def assignment(self):
        text, number, array = self.pick(*TEXTS, "FLAGS"), self.pick(*NUMBERS), self.pick(*ARRAYS)
        return self.pick(
            lambda: f"{text}={self.word()}",
            lambda: f"{self.pick('export', 'declare', 'declare -x')} {text}={self.word()}",
            lambda: f"{text}+={self.word()}",
            f'{text}="${text} --more 1"',
            lambda: f"{number}=$(({self.sum()}))",
            self.pick(f"(({number}++))", f"let {number}+=2", f": $(({number} = 3))"),
            lambda: f"{array}{self.pick('=', '+=')}({self.words()})",
            self.pick(f"export {text}", f"unset {text}", f"export -n {text}", f"unset {array}"),
            lambda: f"set --{self.words()}",
            self.pick("shift", "set -a", "set +a", "set -e", "set +e", "set -o pipefail"),
            unknown=[
                f"read {text} <<< x",
                f"{array}[1]=z",
                f"printf -v {text} p",
                ". ./unseen.sh",
                "IFS=-",
                f'eval "$(secret {text}=e)"',
            ],
        )

    def block(self, depth, context=()):
        statements = [self.statement(depth, context) for _ in range(self.rng.randint(1, 3))]
        return "".join(each + self.pick("\n", "\n", "; ", "\n\n") for each in statements)

    def statement(self, depth, context):
        if not depth or self.rng.random() < 0.55:
            jump = self.pick(*context, "exit 3", "exec launch 0 last")
            return self.pick(*[self.launch, self.assignment] * 5, lambda: f"{self.condition()} && {jump}")

        def inner(*more):
            return self.block(depth - 1, (*context, *more))

        def looped():
            return inner("break", "continue")

        def counted():
            self.loops += 1
            name = f"i{self.loops}"
            return self.pick(
                lambda: (
                    f"for (({name}=0; {name}<{self.pick('2', 'SIZE', unknown=['20'])}; {name}++)); do {looped()}done"
                ),
                lambda: f"{name}=0; while [ $(({name}+=1)) -lt 3 ] && {{ {self.condition()}; }}; do {looped()}done",
            )

        def function():
            body = self.block(depth - 1, ("return", "return 1", "local A=in", "local B"))
            self.functions.append(name := f"f{len(self.functions)}")
            return f"{self.pick(f'{name}()', f'function {name}')} {{ {body}}}\n{name}{self.words()}"

        def file():
            text = self.block(depth - 1)
            self.files[name := f"s{len(self.files)}.sh"] = text
            return f"{self.pick('source', '.', 'bash', 'bash -e')} ./{name}{self.words()}"

        return self.pick(
            lambda: f"if {self.condition()}; then {inner()}fi",
            lambda: f"if {self.condition()}\nthen {inner()}elif {self.condition()}; then {inner()}else {inner()}fi",
            lambda: f"{self.condition()} {self.pick('&&', '||')} {{ {inner()}}}",
            lambda: f"{self.assignment()} && {self.launch()}",
            lambda: f'case "${self.name()}" in\n{self.pattern()}|0) {inner()};;\n{self.pattern()}) {inner()};; esac',
            lambda: f"for {self.pick(*TEXTS)} in {self.word()}{self.words()}; do {looped()}done",
            lambda: f"( {self.block(depth - 1)})",
            lambda: f"""{self.pick("eval", "bash -c")} 'C=$RANK; launch 0 "$A" $C'""",
            counted,
            function,
            file,
        )

    def script(self):
        return "N=2 M=3\n" + "".join(self.block(3) for _ in range(2)) + self.launch()
