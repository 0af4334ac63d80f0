"""Sets variables from annotations: the pod annotation env.lwsboot/FOO sets FOO."""

import re
from collections.abc import Mapping

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_variable_name
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.options import ENV_ANNOTATION_PREFIX
from lwsboot.core.model.pod import Fact

# Editing an annotation is a lesser right than editing a command, so it may not choose what code runs, or where from.
_REFUSED = {
    "says who the pod is or where its peers are": r"""
        (LWSBOOT|LWS|JOBSET|KUBERNETES|MASTER|PET|TORCHELASTIC|MEGASCALE|TPU_WORKER|TPU_PROCESS|VLLM_DP|SLURM|PMIX?)_.*
        | JOB_COMPLETION_INDEX | HOSTNAME | TPU_NAME | (NODE_|LOCAL_|GROUP_)?RANK | (LOCAL_)?WORLD_SIZE | TF_CONFIG
        | JAX_(COORDINATOR_.*|NUM_PROCESSES|PROCESS_ID) | (VLLM|SGLANG)_HOST_IP | RAY_(API_SERVER_)?ADDRESS
        | (MIN_|MAX_)?NNODES | BASE_RANK | RDZV_ID | DYN_VLLM_HEADLESS
    """,
    "can load code": r"""
        (LD|DYLD|PJRT|BASH|PYTHON|PERL5?|RUBY|GEM|LUA|PIP|UV|CONDA|MAMBA|NPM_CONFIG|GIT|SSH|XDG|OPENSSL|OMPI|PRTE|OPAL
            |HYDRA|I_MPI|PDSH|RAY_RUNTIME_ENV|RAY_JOB_CONFIG|CUDA_INJECTION(32|64)?|NVTX_INJECTION(32|64)?|DOTNET|CORECLR)_.*
        | PYTHON[A-Z]+ | PERL5?(LIB|OPT|DB) | RUBY(LIB|OPT) | BASHOPTS | NODE_(OPTIONS|PATH) | .*JAVA_(TOOL_)?OPT(ION)?S
        | (CD|F|CLASS|C|LOC|NLS)?PATH | (GCONV|LIBRARY|CUDA|TCL)_PATH
        | .*_(LIBRARY|LIB|SO|MODULE|INCLUDE|PROVIDER)_(PATH|DIR)S?
        | .*_PLUGINS?(_.*)? | .*_(PRELOAD|HOOKS?|PACKAGES?|CMD|COMMAND) | (JAVA|CUDA|ROCM)_HOME
        | GLIBC_TUNABLES | VIRTUAL_ENV
        | ENV | IFS | PS[0-4] | SHELL(OPTS)? | ZDOTDIR | HOME | TMPDIR | EDITOR | VISUAL | PAGER | BROWSER | LESSOPEN
        | CC | CXX | (C|CXX|CPP|LD)FLAGS | NVCC_.* | XLA_FLAGS | TRITON_.*(PATH|DIR|MANAGER) | TORCH_EXTENSIONS_DIR
        | .*(TRUST_REMOTE_CODE|INSECURE_SERIALIZATION|NO_WEIGHTS_ONLY_LOAD) | HF_MODULES_CACHE
        | VLLM_(LOGGING_CONFIG|RUST_FRONTEND)_PATH | NCCL_CONF_FILE
    """,
    "can redirect traffic or weaken its checks": r"""
        (HTTPS?|ALL|FTP|NO)_PROXY | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL|AWS)_CA_BUNDLE | SSLKEYLOGFILE | HF_ENDPOINT
        | AWS_ENDPOINT_URL.* | HOSTALIASES | LOCALDOMAIN | RES_OPTIONS | RESOLV_HOST_CONF | KUBECONFIG | RAY_AUTH_.*
    """,
}
_HARMLESS = (
    "PET_NPROC_PER_NODE",
    "PYTHONUNBUFFERED",
    "PYTHONHASHSEED",
    "PYTHONFAULTHANDLER",
    "PYTHONDONTWRITEBYTECODE",
)
# Shells give these a meaning: some evaluate what is assigned to them, and others can't be assigned.
_SHELLS_OWN = (
    "OPTIND",
    "RANDOM",
    "SRANDOM",
    "SECONDS",
    "LINENO",
    "HISTCMD",
    "BASHPID",
    "UID",
    "EUID",
    "PPID",
    "MAILCHECK",
)


def read(annotations: Mapping[str, str]) -> dict[str, Fact]:
    """Returns the variables that the annotations set. Raises Error for one that an annotation may not set."""
    parameters = {}
    for key, value in annotations.items():
        name = key.removeprefix(ENV_ANNOTATION_PREFIX)
        if name == key:
            continue
        if reason := _refusal(name, value):
            raise Error(
                f"annotation {quoted(key)} is refused: {reason}",
                "Remove the annotation. To set the variable, "
                f"add to the container:\n  env:\n  - {{name: {name}, value: ...}}",
            )
        parameters[name] = Fact(value, f"annotation {key}")
    return parameters


def _refusal(name: str, value: str) -> str | None:
    if not is_variable_name(name):
        return "a variable's name has only letters, digits and underscores"
    if "\0" in value:
        return "no variable can hold a NUL"
    if name in _SHELLS_OWN:
        return f"{name} is a shell's own variable"
    for reason, pattern in _REFUSED.items():
        if name not in _HARMLESS and re.fullmatch(pattern, name.upper(), re.VERBOSE):
            return f"{name} {reason}"
    return None
