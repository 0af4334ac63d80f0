"""Reads a shell script without running it, to find which programs it starts, with which arguments and variables.

Start at `reader.read`, which is all that other packages use. It works in two stages.

1. Parsing. `parser` turns the text into a tree of `syntax` nodes, and `scanner` splits each command into words.
2. Following. `statements` walks the tree, and hands the work on to `branches`, `loops` and `simple_commands`. The
   last of these uses `assignments` and `builtins`, and `nested_scripts` for `source`, `eval` and nested shells.
   In place of starting a program, `recording` records the call, and `output` works out what it prints.

Two objects go through the second stage. The `interpreter.Interpreter` holds what belongs to the whole script, such as
the recorded calls. A `state.ShellState` holds what is known on one path through it, such as the variables.

`expansion` turns words into arguments, with the help of `parameters`, `patterns` and `arithmetic`. `conditions`
evaluates `test` and `[[ ... ]]`. `symbols` lets `plan` follow a script once for many pods.

Nothing is guessed:

- Text that can't be known, such as a program's output, carries a marker from `values`, and so does all that is made
  from it. An exit status or a test result that can't be known is None.
- At a condition that can't be evaluated, the state is forked and both branches are followed. Where the paths meet
  again, only what they share is kept.
- Where the script can't be followed at all, `unparsed_text` still looks for the commands that it may run.
"""
