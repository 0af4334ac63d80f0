"""Recognises a program that is wired by hand: the user or an operator has already told it of its peers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import is_service_link, whole_number
from lwsboot.core.launch.draft import LaunchInputs
from lwsboot.core.model.command import Call, LauncherCall

# With any one of these set, a framework that has no launcher in the command finds its peers.
_VARIABLES = {
    "torchrun": "PET_NNODES",
    "torch": "WORLD_SIZE",
    "lightning": "NODE_RANK|GROUP_RANK",
    "tensorflow": "TF_CONFIG",
    "jax": "(JAX_)?COORDINATOR_ADDRESS|TPU_WORKER_HOSTNAMES",
    "ray": "RAY_ADDRESS",
    "mpi": "OMPI_MCA_orte_default_hostfile|PRTE_MCA_prte_default_hostfile|(I_MPI_)?HYDRA_HOST_FILE",
}
_ANY_FRAMEWORKS = "|".join(_VARIABLES.values())
_OTHER_VARIABLES = r"MASTER_ADDR|RANK|PET_(NODE_RANK|MASTER_ADDR|RDZV_ENDPOINT)|DMLC_NUM_WORKER|PADDLE_NNODES"
IDENTITY = r"LWS_(LEADER_ADDRESS|WORKER_INDEX)|LWSBOOT_(RANK|LEADER|ROLE|PEERS|HOSTFILE|SUBGROUP_RANK)"
_OF_A_CONTROLLER = r"JOB_COMPLETION_INDEX|JOBSET_INDEX|V[CK]_TASK_INDEX|VC_\w+_HOSTS|RBG_LWP_\w+"
_NOT_THE_USERS = r"(LWS|LWSBOOT|JOBSET|VC|VK|RBG|GROVE|KUBERNETES)_.*|HOSTNAME|JOB_COMPLETION_INDEX"
_NAME_OF_A_RANK = (
    r"(?i)-{0,2}((my|pod|node|host|machine|worker|task|process|global|shard)[-_])?(rank|index|idx)"
    r"|-{0,2}((node|host|worker|task|process|shard)[-_]id|shard)"
)
# The programs of a shell script that only prepare or report. Any other may be the job.
_HELPERS = (
    r"echo|printf|env|cd|ls|cat|cp|mv|rm|ln|mkdir|touch|chmod|chown|du|set|source|\.|:|test|\[|true|false|sleep|tail"
    r"|wait|kill|trap|ulimit|tee|date|hostname|getent|grep|sed|curl|wget|tar|git|pip3?|apt-get|nvidia-smi|service"
    r"|ssh-keygen|sshd|aws|gsutil|gcloud|hf|huggingface-cli|wandb"
)


def is_wired_for(framework: str, env: Mapping[str, str]) -> bool:
    """Returns whether the env has a variable by which this framework finds its peers."""
    return framework in _VARIABLES and _has_variable(_VARIABLES[framework], env)


def is_visibly_wired(inputs: LaunchInputs, command: Sequence[str]) -> bool:
    """Returns whether a framework's variables are set, or the command or the env refers to the rank or the leader.

    `command` is as it was before lwsboot expanded its references.
    """
    env = {name: value for name, value in inputs.users_variables.items() if not re.fullmatch(_NOT_THE_USERS, name)}
    if _has_variable(f"{_ANY_FRAMEWORKS}|{_OTHER_VARIABLES}", env):
        return True
    unexpanded_values = [inputs.pod.env.get(name, "") for name in env]
    texts = (*command, *inputs.parsed_command.scripts, *env.values(), *unexpanded_values)
    telling_names = rf"\b({IDENTITY}|{_OF_A_CONTROLLER})\b|\b({_ANY_FRAMEWORKS}|{_OTHER_VARIABLES})="
    if any(re.search(telling_names, text) for text in texts) or _names_the_leader(inputs, texts):
        return True
    if _gives_the_rank(inputs, [f"{name}={value}" for name, value in env.items()]):
        return True
    return any(_gives_the_rank(inputs, call.arguments) for call in inputs.parsed_command.calls)


def needs_nothing(job_calls: Sequence[LauncherCall], calls: Sequence[Call], env: Mapping[str, str]) -> bool:
    """Returns whether the job's call has its size, its rank and its leader, and so runs without lwsboot's help."""
    ray_calls = [call for name, call in job_calls if name == "ray"]
    if ray_calls:  # Only a worker names the head, and no pod needs a size or a rank.
        return all(map(_has_both_ray_roles, ray_calls))
    if job_calls:
        return all(_is_complete(launcher, env) for launcher in job_calls)
    return any(_joins_peers({**env, **call.assigned}) for call in calls if may_be_the_job(call))


def may_be_the_job(call: Call) -> bool:
    """Returns whether the call may do the job's work, unlike `echo` or `pip`."""
    return not _is_a_helper(call.program) and not call.is_captured


@lru_cache(maxsize=256)
def _is_a_helper(program: str) -> bool:
    return re.fullmatch(_HELPERS, program) is not None


def is_beside_whole_job(calls: Sequence[Call], launcher: Call) -> bool:
    """Returns whether another program is given its size, rank and leader, in variables that the launcher lacks."""
    return any(_is_a_plain_program(call) and _joins_peers(_set_only_for(call, launcher)) for call in calls)


def precedes_wired_program(inputs: LaunchInputs, launcher: Call) -> bool:
    """Returns whether the job may be a program without a launcher, which is wired by hand or whose framework is named.

    Variables that every call inherits don't say which call they are for, so that program must come later. One that
    has a rank of its own, which the launcher lacks, may also come first.
    """
    calls = inputs.parsed_command.calls
    launcher_index = [call.location for call in calls].index(launcher.location)
    is_named = any(name in _VARIABLES for name in inputs.options.framework)
    for index, call in enumerate(calls):
        if not _is_a_plain_program(call):
            continue
        if _has_variable("(NODE_)?RANK|TF_CONFIG", _set_only_for(call, launcher)):
            return True
        if index > launcher_index and (is_named or _is_wired(inputs, call)):
            return True
    return False


def _is_complete(launcher: LauncherCall, env: Mapping[str, str]) -> bool:
    name, call = launcher
    settings = frameworks.named(name).command_line.node_settings(call, {**env, **call.assigned})
    return bool(settings.nodes) and settings.names_a_peer and (settings.has_rank or settings.is_given_a_rank)


def _has_both_ray_roles(ray_start: Call) -> bool:
    """Without a call that joins, every pod would start a head of its own."""
    has_role = any(word.startswith(("--head", "--address")) for word in ray_start.arguments)
    return has_role and bool(ray_start.place and "--address" in ray_start.place.script)


def _joins_peers(env: Mapping[str, str]) -> bool:
    """Returns whether plain torch joins other processes with this env. Scripts often default to one process."""
    world_size = whole_number(env.get("WORLD_SIZE", "")) or 0
    return world_size > 1 and bool(env.get("RANK") and env.get("MASTER_ADDR"))


def _is_a_plain_program(call: Call) -> bool:
    return may_be_the_job(call) and not frameworks.launchers([call])


def _set_only_for(call: Call, other: Call) -> dict[str, str]:
    return {name: value for name, value in call.assigned.items() if other.assigned.get(name) != value}


def _is_wired(inputs: LaunchInputs, call: Call) -> bool:
    env = {**inputs.variables, **call.assigned}
    is_wired_for_torch = _has_variable("MASTER_ADDR", env) and _has_variable("(NODE_)?RANK", env)
    is_wired_for_others = is_wired_for("tensorflow", env) or is_wired_for("jax", env)
    return is_wired_for_torch or is_wired_for_others or _names_the_leader(inputs, call.arguments)


def _has_variable(pattern: str, env: Mapping[str, str]) -> bool:
    return any(value and re.fullmatch(pattern, name) and not is_service_link(value) for name, value in env.items())


def _names_the_leader(inputs: LaunchInputs, texts: Iterable[str]) -> bool:
    """The kubelet has expanded $(LWS_LEADER_ADDRESS) by now. Under `local`, the leader is 127.0.0.1."""
    leader = inputs.group.leader
    spellings = [rf"(?<![-\w]){re.escape(leader.host)}[.:]"]
    if inputs.pod.port_offsets:
        spellings.append(re.escape(leader.address))
    return inputs.group.size > 1 and any(re.search("|".join(spellings), text) for text in texts)


def _gives_the_rank(inputs: LaunchInputs, words: Sequence[str]) -> bool:
    """The kubelet has expanded $(LWS_WORKER_INDEX) too, so what is left is a name such as --rank with that value."""
    group = inputs.group
    if group.size == 1:
        return False
    ranks = {str(group.rank), str(group.whole.rank), inputs.pod.env.get("JOB_COMPLETION_INDEX")}
    for word, next_word in zip(words, (*words[1:], ""), strict=False):
        name, equals, value = word.partition("=")
        if not equals:
            value = next_word
        if (equals or word.startswith("-")) and re.fullmatch(_NAME_OF_A_RANK, name) and value in ranks:
            return True
    return False
