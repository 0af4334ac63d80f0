"""Whether the user, or an operator, has visibly told a program of its peers."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import is_service_link, whole_number
from lwsboot.core.frameworks.setup import Setup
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
    return framework in _VARIABLES and _has_variable(_VARIABLES[framework], env)


def is_visibly_wired(setup: Setup, command: Sequence[str]) -> bool:
    """Whether a framework's variables are set, or the command or the env refers to the rank or the leader.

    `command` is as it was before lwsboot expanded its references.
    """
    own = {name: value for name, value in setup.users_variables.items() if not re.fullmatch(_NOT_THE_USERS, name)}
    if _has_variable(f"{_ANY_FRAMEWORKS}|{_OTHER_VARIABLES}", own):
        return True
    calls = setup.parsed_command.calls
    scripts = {call.place.script for call in calls if call.place}
    written = (*command, *scripts, *own.values(), *(setup.pod.env.get(name, "") for name in own))
    names = rf"\b({IDENTITY}|{_OF_A_CONTROLLER})\b|\b({_ANY_FRAMEWORKS}|{_OTHER_VARIABLES})="
    if any(re.search(names, text) for text in written) or _names_the_leader(setup, written):
        return True
    assignments = [f"{name}={value}" for name, value in own.items()]
    return any(_gives_the_rank(setup, words) for words in (assignments, *(call.arguments for call in calls)))


def needs_nothing(job_calls: Sequence[LauncherCall], calls: Sequence[Call], env: Mapping[str, str]) -> bool:
    """Whether the job's call has its size, its rank and its leader, and so runs without lwsboot's help."""
    if any(name == "ray" for name, _ in job_calls):  # Only a worker names the head, and none needs a size or a rank.
        return all(_has_both_roles(call) for name, call in job_calls if name == "ray")
    for name, call in job_calls:
        reach = frameworks.named(name).command_line.node_settings(call, {**env, **call.assigned})
        if not (reach.nodes and reach.names_a_peer and (reach.has_rank or reach.is_given_a_rank)):
            return False
    programs = ({**env, **call.assigned} for call in calls if may_be_the_job(call))
    return bool(job_calls) or any(map(_joins_peers, programs))


def _has_both_roles(ray_start: Call) -> bool:
    """Without a call that joins, every pod would start a head of its own."""
    has_role = any(word.startswith(("--head", "--address")) for word in ray_start.arguments)
    return has_role and bool(ray_start.place and "--address" in ray_start.place.script)


def _joins_peers(env: Mapping[str, str]) -> bool:
    """Whether plain torch joins other processes with these variables. Scripts often default them to one process."""
    return (whole_number(env.get("WORLD_SIZE", "")) or 0) > 1 and bool(env.get("RANK") and env.get("MASTER_ADDR"))


def may_be_the_job(call: Call) -> bool:
    return not re.fullmatch(_HELPERS, call.program) and not call.is_captured


def is_beside_whole_job(calls: Sequence[Call], launcher: Call) -> bool:
    """Whether another program is given its size, its rank and its leader, in variables that the launcher lacks."""
    for call in calls:
        own = {name: value for name, value in call.assigned.items() if launcher.assigned.get(name) != value}
        if may_be_the_job(call) and not frameworks.launchers([call]) and _joins_peers(own):
            return True
    return False


def precedes_wired_program(setup: Setup, launcher: Call) -> bool:
    """Whether the job may be a program without a launcher, which is wired by hand or whose framework is named.

    Variables that every call inherits don't say which call they are for, so that program must come later. One that
    has a rank of its own, which the launcher lacks, may also come first.
    """
    calls = setup.parsed_command.calls
    at = next(at for at, call in enumerate(calls) if call.location == launcher.location)
    is_named = any(name in _VARIABLES for name in setup.options.framework)
    for position, call in enumerate(calls):
        if not may_be_the_job(call) or frameworks.launchers([call]):
            continue
        own = {name: value for name, value in call.assigned.items() if launcher.assigned.get(name) != value}
        if _has_variable("(NODE_)?RANK|TF_CONFIG", own):
            return True
        if position > at and (is_named or _is_wired(setup, call)):
            return True
    return False


def _is_wired(setup: Setup, call: Call) -> bool:
    env = {**setup.variables, **call.assigned}
    has_torchs = _has_variable("MASTER_ADDR", env) and _has_variable("(NODE_)?RANK", env)
    has_others = any(is_wired_for(name, env) for name in ("tensorflow", "jax"))
    return has_torchs or has_others or _names_the_leader(setup, call.arguments)


def _has_variable(pattern: str, env: Mapping[str, str]) -> bool:
    return any(value and re.fullmatch(pattern, name) and not is_service_link(value) for name, value in env.items())


def _names_the_leader(setup: Setup, texts: Iterable[str]) -> bool:
    """The kubelet has expanded $(LWS_LEADER_ADDRESS) by now. Under `local`, the leader is 127.0.0.1."""
    leader = setup.group.leader
    spellings = [rf"(?<![-\w]){re.escape(leader.host)}[.:]"]
    if setup.pod.port_offsets:
        spellings.append(re.escape(leader.address))
    return setup.group.size > 1 and any(re.search("|".join(spellings), text) for text in texts)


def _gives_the_rank(setup: Setup, words: Sequence[str]) -> bool:
    """The kubelet has expanded $(LWS_WORKER_INDEX) too, so what is left is a name such as --rank with that value."""
    ranks = {str(setup.group.rank), str(setup.group.whole.rank), setup.pod.env.get("JOB_COMPLETION_INDEX")}
    for word, following in zip(words, (*words[1:], ""), strict=False):
        name, equals, value = word.partition("=")
        is_named = (equals or word.startswith("-")) and re.fullmatch(_NAME_OF_A_RANK, name)
        if is_named and (value if equals else following) in ranks and setup.group.size > 1:
            return True
    return False
