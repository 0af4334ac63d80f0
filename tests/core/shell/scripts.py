"""Generates random shell scripts.

They call three stub programs. `launch` records its arguments and variables. No reader can know the exit status of
`mystery`, the output of `secret`, or the value of $HIDDEN.
"""

ENV = {"RANK": "1", "SIZE": "4", "HOST": "llm-0-12.llm.ml", "EMPTY": "", "FLAGS": "--a 1  --b", "ODD": " x'y\"z "}
HIDDEN_VALUES = ["", "7", "two words", "--flag", "0"]
# These are the names of the variables that a script assigns to.
TEXTS = ["A", "B", "C"]
NUMBERS = ["N", "M"]
ARRAYS = ["XS", "YS"]
WATCHED = [*TEXTS, *NUMBERS, "RANK", "FLAGS"]  # `launch` records these.


class Writer:
    """A generator of one random script. An argument named `depth` limits how deeply the result may nest."""

    def __init__(self, rng, with_unknowns):
        self.rng = rng
        self.with_unknowns = with_unknowns
        self.launch_count = 0
        self.loop_count = 0
        self.function_count = 0
        self.files = {}  # The other scripts that this one runs or sources, by their names.

    def pick(self, *choices, unknown=()):
        """Returns a random choice, or its result if it is a function. Those in `unknown` need `with_unknowns`."""
        if self.with_unknowns:
            choices = (*choices, *unknown)
        choice = self.rng.choice(choices)
        if callable(choice):
            return choice()
        return choice

    def name(self):
        """Returns the name of a variable or of a positional parameter."""
        return self.pick(*TEXTS, *NUMBERS, *ENV, "UNSET", "1", "2", unknown=["HIDDEN", "HIDDEN"])

    def arithmetic(self, depth=2):
        """Returns an expression that may stand in $((...))."""
        if not depth:
            return self.pick(
                "0", "1", "2", "7", "010", "N", "M", "RANK", "$SIZE", "${RANK}", "$#", "UNSET", unknown=["$(secret 3)"]
            )
        left = self.arithmetic(self.rng.randrange(depth))
        right = self.arithmetic(self.rng.randrange(depth))
        operator = self.pick(*"+-*<>&|^", "==", "!=", "<=", "&&", "||")
        return self.pick(
            f"{left} {operator} {right}",
            f"{left} {operator} {right}",
            f"({left}) {self.pick('/', '%')} {self.pick('2', '-3', 'SIZE')}",
            f"-({left})",
            f"!{left}",
            f"({left} ? {right} : 5)",
            f"({left}) ** 2",
        )

    def pattern(self):
        """Returns a pattern for `case`, `[[ ... ]]` or ${name%pattern}."""
        return self.pick("*-", "-*", ".*", "*.", "?", "*", "llm", "[0-9]", "*[!0-9]", "$RANK", '"$RANK"', "x")

    def expansion(self, depth):
        """Returns a parameter expansion, an arithmetic expansion or a command substitution."""

        def nested(generate, at_the_limit):
            if not depth:
                return at_the_limit
            return generate(depth - 1)

        name = self.name()
        array = self.pick(*ARRAYS)
        operand = self.pick("d", "", "d e", "$RANK", '"q r"', "--f=1", lambda: nested(self.expansion, "9"))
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
            lambda: f"$(({self.arithmetic()}))",
            lambda: f"$(echo {nested(self.word, 'e')})",
            self.pick("$(seq 2)", "`echo t`", "$(echo a; echo b)"),
            unknown=["$(secret)", "`secret`", "$(secret | cat)", "$(mystery && echo yes)"],
        )

    def word(self, depth=1):
        """Returns a word that joins up to three pieces of text or expansions."""

        def part():
            return self.pick(
                self.pick("a", "--flag", "--k=v", "8", "x:1", "a,b", "1#", "é"),
                self.pick("'s  q'", "''", '""', "'$A'", '"#1"', r"\ ", r"\$A", r'"a\"b\n"', "'{\"k\": 1}'", "$'t'"),
                lambda: self.expansion(depth),
                lambda: f'"{self.expansion(depth)}"',
                lambda: f'"<{self.expansion(depth)} {self.expansion(depth)}>"',
            )

        return "".join(part() for _ in range(self.pick(1, 1, 1, 2, 3)))

    def words(self):
        """Returns up to three words, each with blanks in front of it."""
        return "".join(self.pick(" ", " ", "  ", " \\\n  ") + self.word() for _ in range(self.rng.randrange(4)))

    def condition(self):
        """Returns a command that may follow `if`."""
        name = self.name()
        number = self.pick("$RANK", '"$SIZE"', "${N:-0}", "1", "$#")
        return self.pick(
            f"[ {number} {self.pick('-eq', '-ne', '-lt', '-ge', '=', '!=')} {self.pick('0', '1')} ]",
            f'[ {self.pick("-z", "-n", "! -z", "")} "${name}" ]',
            f"[ -n ${name} ]",
            f'test "${name}" = {self.pick("1", "a", "x")}',
            f"[[ ${name} {self.pick('==', '!=')} {self.pattern()} ]]",
            f"[[ {number} -gt 1 {self.pick('&&', '||')} -z ${name} ]]",
            "[[ $HOST =~ -([0-9]+)\\. ]] && A=${BASH_REMATCH[1]}",
            lambda: f"(( {self.arithmetic()} ))",
            lambda: f"! {self.pick('true', 'false', '[ a = b ]', unknown=['mystery'])}",
            lambda: f"{self.condition()} {self.pick('&&', '||')} {self.condition()}",
            self.pick("true", "false"),
            unknown=["mystery", "mystery", "[ -f /nowhere ]", "secret | grep -q 7"],
        )

    def launch(self):
        """Returns a call of `launch`, whose first argument tells it from the other calls."""
        self.launch_count += 1
        prefix = self.pick("", "", "", "", lambda: f"{self.pick(*TEXTS)}={self.word()} ", "env B=e ", "nice ")
        redirect = self.pick(
            "", "", "", " 2>&1", " >/dev/null last", " | cat", " <<END\nlaunch 0 $A\nEND\n:", " # launch 0\n:"
        )
        return f"{prefix}launch {self.launch_count}{self.words()}{redirect}"

    def assignment(self):
        """Returns a command that changes a variable, the positional parameters or an option."""
        text = self.pick(*TEXTS, "FLAGS")
        number = self.pick(*NUMBERS)
        array = self.pick(*ARRAYS)
        return self.pick(
            lambda: f"{text}={self.word()}",
            lambda: f"{self.pick('export', 'declare', 'declare -x')} {text}={self.word()}",
            lambda: f"{text}+={self.word()}",
            f'{text}="${text} --more 1"',
            lambda: f"{number}=$(({self.arithmetic()}))",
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

    def block(self, depth, also_allowed=()):
        """Returns up to three statements, each with its terminator."""
        statements = [self.statement(depth, also_allowed) for _ in range(self.rng.randint(1, 3))]
        return "".join(statement + self.pick("\n", "\n", "; ", "\n\n") for statement in statements)

    def statement(self, depth, also_allowed):
        """Returns any statement. `also_allowed` has the commands that are valid only here, such as `break`."""
        if not depth or self.rng.random() < 0.55:
            jump = self.pick(*also_allowed, "exit 3", "exec launch 0 last")
            return self.pick(*[self.launch, self.assignment] * 5, lambda: f"{self.condition()} && {jump}")

        def inner(*more):
            return self.block(depth - 1, (*also_allowed, *more))

        def loop_body():
            return inner("break", "continue")

        def counting_loop():
            self.loop_count += 1
            name = f"i{self.loop_count}"
            return self.pick(
                lambda: (
                    f"for (({name}=0; {name}<{self.pick('2', 'SIZE', unknown=['20'])}; {name}++)); do {loop_body()}done"
                ),
                lambda: f"{name}=0; while [ $(({name}+=1)) -lt 3 ] && {{ {self.condition()}; }}; do {loop_body()}done",
            )

        def function():
            body = self.block(depth - 1, ("return", "return 1", "local A=in", "local B"))
            name = f"f{self.function_count}"
            self.function_count += 1
            return f"{self.pick(f'{name}()', f'function {name}')} {{ {body}}}\n{name}{self.words()}"

        def file():
            text = self.block(depth - 1)
            name = f"s{len(self.files)}.sh"
            self.files[name] = text
            return f"{self.pick('source', '.', 'bash', 'bash -e')} ./{name}{self.words()}"

        return self.pick(
            lambda: f"if {self.condition()}; then {inner()}fi",
            lambda: f"if {self.condition()}\nthen {inner()}elif {self.condition()}; then {inner()}else {inner()}fi",
            lambda: f"{self.condition()} {self.pick('&&', '||')} {{ {inner()}}}",
            lambda: f"{self.assignment()} && {self.launch()}",
            lambda: f'case "${self.name()}" in\n{self.pattern()}|0) {inner()};;\n{self.pattern()}) {inner()};; esac',
            lambda: f"for {self.pick(*TEXTS)} in {self.word()}{self.words()}; do {loop_body()}done",
            lambda: f"( {self.block(depth - 1)})",
            lambda: f"""{self.pick("eval", "bash -c")} 'C=$RANK; launch 0 "$A" $C'""",
            counting_loop,
            function,
            file,
        )

    def script(self):
        """Returns a whole script, which ends with a call of `launch`."""
        return "N=2 M=3\n" + "".join(self.block(3) for _ in range(2)) + self.launch()
