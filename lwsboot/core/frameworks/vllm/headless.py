"""vLLM's workers, which run with --headless and have no API server."""

from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.frameworks.vllm.flags import ADDRESS, SYNTAX
from lwsboot.core.model.pod import Fact

_DYNAMO_VARIABLE = "DYN_VLLM_HEADLESS"


def is_dynamo(setup: Setup) -> bool:
    """Returns whether the call is Dynamo's worker, which takes the flags of vLLM's engine but not of its server."""
    return bool(setup.call and setup.call.program == "dynamo.vllm")


def read_dynamo_switch(setup: Setup) -> None:
    """Takes Dynamo's variable for --headless, if it is on and no flag overrules it."""
    choice = _dynamo_choice(setup)
    if choice and not _is_off(choice):
        setup.given.setdefault("--headless", choice)


def _dynamo_choice(setup: Setup) -> Fact | None:
    if setup.call and "--no-headless" in setup.call.arguments:
        return Fact("false", "--no-headless")
    return setup.given.variable(_DYNAMO_VARIABLE)


def _is_off(choice: Fact) -> bool:
    is_unknown = "$" in choice.value  # A script makes the value, and so decides by itself.
    return not is_unknown and choice.value.strip().lower() not in ("true", "1", "yes", "on")


def _refuse_dynamo_switched_off(setup: Setup) -> None:
    choice = _dynamo_choice(setup)
    if choice and "--headless" not in setup.given:
        cause = f"{choice.source} turns --headless off, but this pod has rank {setup.group.rank} and holds no engine"
        setup.check.conflict(cause, setting=choice.source)


def make_headless(setup: Setup) -> None:
    """Adds --headless, and removes whatever would make vLLM refuse or ignore it."""
    given = setup.given
    if is_dynamo(setup):
        _refuse_dynamo_switched_off(setup)
    setup.flags.add("--headless")
    if given.number("--api-server-count") != 0:
        setup.flags.require("--headless", "a worker starts a server of its own and fails, while the leader waits")
    setup.workload.headless = True
    if given.number("--api-server-count", 0) != 0:
        setup.flags.drop(SYNTAX, ("--api-server-count",), "a headless worker refuses it")
    if "--api-server-count" in given.in_config_file:
        setup.flags.added += ["--api-server-count", "0"]  # A flag beats the file.
    setup.flags.drop(SYNTAX, ("--grpc",), "with it, vLLM ignores --headless")
    if "--grpc" in given.in_config_file:
        setup.check.conflict(
            f"{given['--grpc'].source} makes vLLM ignore --headless, and no flag can undo it",
            "Move it from the file to the command, from which lwsboot drops it on workers.",
            setting=given["--grpc"].source,
        )
    _replace_api_server_module(setup)


def _replace_api_server_module(setup: Setup) -> None:
    call = setup.call
    command = setup.draft.command
    if not (call and command and call.program.endswith("api_server")):
        return
    setup.flags.forbid(call.program, "it ignores --headless, unlike `vllm serve`")
    if call.in_script:
        cause = "the api_server module ignores --headless"
        setup.check.conflict(cause, "Give workers `vllm serve`.", "flags-not-added")
        return
    module = command[call.arguments_at - 1].replace(call.program, "vllm.entrypoints.cli.main")
    command[call.arguments_at - 1 : call.arguments_at] = [module, "serve"]
    setup.draft.note("info", "module-replaced", "running `vllm serve`: the api_server module ignores --headless")


def check_leader_serves(setup: Setup) -> None:
    """Warns if the user's --headless is on the leader too. That is no error, since another container may serve."""
    if setup.group.rank > 0 or setup.group.size == 1:
        return
    address = setup.given.get(ADDRESS) or setup.given.get("--master-addr")
    if not address or setup.given.names_leader(address):
        effect = "is on the leader too, so no pod has an API server"
        setup.check.never_serves("--headless", effect, "keep it to the workers", is_certain=False)
