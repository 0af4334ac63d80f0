import json
import subprocess

import pytest

from lwsboot.core.base.masking import mask_command
from lwsboot.core.render import json_output
from lwsboot.core.render.env_file import as_shell
from tests.support import command_of, events, exports, lwsboot, name_of, prepare, refused

NASTY = "a'b\"c $(touch pwned) `touch pwned` \\ \x1b[2J\r\nlwsboot: forged é\u2028\n"


def test_references_are_expanded_in_arguments_and_values(launch):
    made = launch(
        "echo $(LWSBOOT_RANK)/$(LWS_GROUP_SIZE) $(HOME) $(JOBSET_NAME) $LWSBOOT_RANK", env={"NODE": "$(LWSBOOT_RANK)"}
    )
    assert command_of(made) == "echo 1/2 $(HOME) $(JOBSET_NAME) $LWSBOOT_RANK"
    assert exports(made)["NODE"] == "1"


def test_expansion_is_one_pass(launch):
    made = launch(
        "echo $(LWSBOOT_POD_GROUP)", framework="none", annotations={"scheduling.k8s.io/group-name": "$(LWSBOOT_RANK)"}
    )
    assert made.command == ("echo", "$(LWSBOOT_RANK)")


def test_an_unknown_reference_is_an_error(launch):
    with refused("$(LWSBOOT_RNAK)", "did you mean LWSBOOT_RANK"):
        launch("echo $(LWSBOOT_RNAK)")


def test_shared_parameters_lose_to_the_containers_env(launch):
    made = launch(
        annotations={"env.lwsboot/A": "1", "env.lwsboot/B": "2", "env.lwsboot/MODEL_PATH": "/m"}, env={"B": "mine"}
    )
    assert [made.environment()[name] for name in ("A", "B", "MODEL_PATH")] == ["1", "mine", "/m"]


@pytest.mark.parametrize(
    "name",
    [
        "LD_PRELOAD",
        "LD_AUDIT",
        "PATH",
        "PYTHONPATH",
        "PYTHONWARNINGS",
        "PYTHONSTARTUP",
        "BASH_ENV",
        "ENV",
        "IFS",
        "PS4",
        "NODE_OPTIONS",
        "PERL5OPT",
        "GCONV_PATH",
        "HOME",
        "JAVA_TOOL_OPTIONS",
        "NCCL_NET_PLUGIN",
        "VLLM_PLUGINS",
        "TPU_LIBRARY_PATH",
        "https_proxy",
        "HF_ENDPOINT",
        "PROMPT_COMMAND",
        "OPTIND",
        "PJRT_NAMES_AND_LIBRARY_PATHS",
        "SGLANG_EXTERNAL_MODEL_PACKAGE",
        "FI_PROVIDER_PATH",
        "RAY_AUTH_MODE",
        "LWSBOOT_RANK",
        "LWSBOOT_SIZE",
        "LWS_GROUP_SIZE",
        "RANK",
        "MASTER_ADDR",
        "PET_NNODES",
        "TF_CONFIG",
        "JOB_COMPLETION_INDEX",
        "a-b",
        "1x",
    ],
)
def test_an_annotation_cannot_load_code_or_change_identity(launch, name):
    with refused(f"env.lwsboot/{name}", "refused"):
        launch(annotations={f"env.lwsboot/{name}": "x"})


def test_a_nul_in_an_annotation(launch):
    for key in ("env.lwsboot/A", "scheduling.k8s.io/group-name"):
        with refused("NUL"):
            launch(annotations={key: "a\0b"})


def test_annotations_can_be_switched_off(lws_env):
    made = prepare(
        lws_env(annotations={"env.lwsboot/A": "1", "env.lwsboot/PATH": "/", "lwsboot/scope": "pod"}), annotations="off"
    )
    assert "A" not in made.env and made.group.size == 2


def test_the_user_wins_unless_they_contradict_the_group(launch):
    with refused("LWSBOOT_RANK is '0'", "'1'", "LWSBOOT_ON_CONFLICT"):
        launch(env={"LWSBOOT_RANK": "0"})
    made = launch(env={"LWSBOOT_RANK": "0"}, on_conflict="warn")
    assert (made.environment()["LWSBOOT_RANK"], events(made)) == ("0", ["conflict"])


@pytest.mark.parametrize(
    ("command", "flags", "rank", "wait", "awaited"),
    [
        ("torchrun x", {}, 0, "leader", 1),
        ("torchrun x", {}, 2, "leader", 1),
        ("torchrun x", {"wait": "all"}, 0, "all", 3),
        ("python x", {"framework": "tensorflow"}, 0, "all", 3),
        ("python x", {"framework": "tensorflow", "wait": "none"}, 1, "none", 0),
        ("sshd -D", {"framework": "mpi"}, 1, "none", 0),
    ],
)
def test_what_is_awaited(launch, command, flags, rank, wait, awaited):
    made = launch(command, rank, 3, **flags)
    assert (made.wait, len(made.awaited), made.wait_port) == (wait, awaited, None)


def test_an_inner_command_keeps_the_outer_frameworks_variables(launch):
    outer = launch("vllm serve m -tp 2", env={"VLLM_PORT": "tcp://192.0.2.7:8000", "ME": "$(LWSBOOT_RANK)"})
    assert prepare(outer.environment(), "env").environment() == outer.environment()
    assert json_output.as_json(prepare(outer.environment())) == {**json_output.as_json(outer), "command": None}


def test_a_variable_changed_since_the_outer_lwsboot_is_the_users(launch):
    changed = {**launch("torchrun x").environment(), "PET_MASTER_PORT": "7"}
    assert prepare(changed, "torchrun x").environment()["PET_MASTER_PORT"] == "7"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("x --api-key S S --port 1", "x --api-key *** *** --port 1"),
        ("env PGPASSWORD=S x --api-key S -tp 2", "env PGPASSWORD=*** x --api-key *** -tp 2"),
        (
            ["sh", "-c", 'T_KEY="${K:-S}" x --api-key S S -H "Authorization: Basic S"'],
            'sh -c T_KEY=*** x --api-key *** -H "Authorization: Basic ***"',
        ),
        (
            ["sh", "-c", """echo "--token '"; rm x; echo "'" --token $(rm y)"""],
            """sh -c echo "--token '"; rm x; echo "'" --token $(rm y)""",
        ),
        (
            "x --hf_token=S --max-num-batched-tokens 8 --tokenizer t",
            "x --hf_token=*** --max-num-batched-tokens 8 --tokenizer t",
        ),
        ("env HF_TOKEN=S dbPassword=S x https://u:S@h/", "env HF_TOKEN=*** dbPassword=*** x https://***@h/"),
        (
            ["sh", "-c", "A_SECRET='S S' x --password \"S S\" -v; y --token $T"],
            "sh -c A_SECRET=*** x --password *** -v; y --token $T",
        ),
        (["x", "--extra", '{"api_key": "S", "n": 1}', "--token=S S"], 'x --extra {"api_key": ***, "n": 1} --token=***'),
    ],
)
def test_secrets_are_masked(command, shown):
    assert " ".join(mask_command(command.split() if isinstance(command, str) else command)) == shown


@pytest.mark.parametrize("output", ["table", "json", "sh", "dotenv"])
def test_show_prints_no_secret_and_no_control_code(lws_env, output):
    env = lws_env(
        annotations={"env.lwsboot/NOTE": NASTY}, env={"HF_TOKEN": "s3cret", "DB": "pg://u:s3cret@$(LWSBOOT_LEADER)"}
    )
    done = lwsboot(
        "show", "-o", output, "--", "vllm", "serve", "m", "-tp", "2", "--api-key", "s3cret", env=env, check=True
    )
    assert "s3cret" not in done.stdout + done.stderr
    lines = done.stdout.split("\n")
    assert all(line.isprintable() and not line.startswith("lwsboot: forged") for line in lines)
    assert len([line for line in lines if "forged" in line]) == 1
    assert name_of(0) in done.stdout


def test_show_says_where_facts_came_from(lws_env):
    rows = {line.split()[0]: line for line in lwsboot("show", env=lws_env()).stdout.splitlines() if line}
    assert rows["rank"].split() == ["rank", "1", "(worker)", "LWS_WORKER_INDEX"]
    assert rows["LWSBOOT_POD_IP"].split()[1:] == ["192.0.2.10", "/etc/hosts"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_the_shell_form_keeps_values_as_text_and_lets_the_user_win(launch, tmp_path, shell):
    made = launch("sh -c :", annotations={"env.lwsboot/NOTE": NASTY}, framework="torch")
    script = as_shell(made) + 'printf "%s\\0" "$NOTE" "$MASTER_PORT" "$RANK"'
    env = {"MASTER_PORT": "tcp://192.0.2.7:80", "RANK": "mine"}
    printed = subprocess.run(
        [f"/bin/{shell}", "-euc", script], env=env, cwd=tmp_path, capture_output=True, check=True
    ).stdout
    assert printed.decode().split("\0")[:3] == [NASTY, "29500", "mine"]
    assert not (tmp_path / "pwned").exists()


def test_a_log_line_cannot_be_forged(lws_env):
    env = lws_env(annotations={"lwsboot/wait": NASTY})
    lines = lwsboot("show", env=env).stderr.split("\n")
    assert sum(line.startswith("lwsboot:") for line in lines) == 1 and all(map(str.isprintable, lines))
    record = json.loads(lwsboot("show", "--log-format", "json", env=env).stderr)
    assert (record["level"], record["event"], record["exit_code"]) == ("error", "failed", 2)


def test_the_shell_form_expands_a_reference(launch):
    env = {"ME": "$(LWSBOOT_RANK)"}
    assert subprocess.check_output(["/bin/sh", "-c", as_shell(launch(env=env)) + "echo $ME"], env=env) == b"1\n"


def test_a_users_url_is_no_service_link(launch):
    made = launch(env={"BROKER": "tcp://10.0.0.5:5555"}, annotations={"env.lwsboot/BROKER": "other"})
    assert made.environment()["BROKER"] == "tcp://10.0.0.5:5555"


def test_a_named_framework_comes_beside_a_recognised_one(launch):
    assert "PET_NNODES" in launch("torchrun x", framework="torch").env
    assert "PET_NNODES" not in launch("torchrun x", framework="none").env
    assert launch("sglang serve --tp 2", framework="mpi").wait == "leader"


def test_an_inner_call_keeps_the_serving_port_of_a_named_framework(launch):
    assert prepare(launch("vllm serve m -tp 2 --port 7", framework="vllm").environment()).serve_port == 7


def test_an_inner_call_with_another_scope_drops_an_overruled_size(lws_env):
    assert prepare(prepare({**lws_env(), "LWSBOOT_SIZE": "4"}, size=2).environment(), scope="pod").group.size == 1


def test_a_leader_outside_the_scope_takes_the_workers_line(launch):
    made = launch("torchrun --nnodes 4 x", 0, 5, scope="workers", framework="tensorflow", tf_roles="chief,ps=1")
    assert made.group.size == 1


def test_scope_pod_needs_no_dns(case_env):
    assert (
        exports(prepare(case_env("lws-hostnetwork-novolume"), "torchrun x", scope="pod"))["PET_MASTER_ADDR"]
        == "localhost"
    )
