"""The stated limits. docs/reference/limits.md gives them to users."""

GROUP_SIZE = 131_072
METADATA_BYTES = 4 * 2**20  # The API server allows 256 KiB of annotations, which quoting can make four times longer.
HOSTS_BYTES = 32 * 2**20
MANIFEST_BYTES = 16 * 2**20
MANIFEST_DEPTH = 100
MANIFEST_NODES = 400_000  # With aliases expanded.
PLAN_PODS = 131_072
SCRIPT_CHARACTERS = 256 * 1024
SCRIPT_DEPTH = 32
SCRIPT_STEPS = 100_000
LOCAL_PROCESSES = 128
ROLL_CALL_MESSAGE_BYTES = 64 * 1024

INT32 = 2**31 - 1  # The largest count that the Kubernetes API takes.
STRING_BYTES = 128 * 1024  # The kernel's limit for one argument or NAME=value, with its final NUL.
