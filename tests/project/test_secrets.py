"""No secret reaches a log, a file or a plan."""

import json
import shutil

import pytest

from lwsboot.core.base.masking import mask_command
from lwsboot.core.base.secret_values import secret_values
from lwsboot.tools.status import logs
from tests.support import lwsboot, name_of
from tests.support.manifests import container, lws
from tests.tools.support import text_of

SECRET = "0f3a9c1e7b"


def everything_printed(lws_env, tmp_path, command, env=None, annotations=None):
    env = lws_env(env=env or {}, annotations=annotations or {})
    runs = [
        lwsboot("run", "--wait=none", "--framework=torch", "--out", tmp_path / "out", "--", *command, env=env),
        *(lwsboot("show", "-o", output, "--", *command, env=env) for output in ("json", "table")),
    ]
    return "".join(each.stdout + each.stderr for each in runs) + "".join(map(read, tmp_path.glob("out/*")))


def read(path):
    return path.read_text()


@pytest.mark.parametrize(
    "command",
    [
        ["true", "wandb", "login", SECRET],
        ["sh", "-c", f": wandb login {SECRET}"],
        ["true", f"--note=x{SECRET}x"],
        [f"absent-{SECRET}"],
        ["torchrun", "--nnodes", SECRET, "x"],
    ],
)
def test_a_variables_value_is_masked_wherever_the_kubelet_put_it(lws_env, tmp_path, command):
    printed = everything_printed(lws_env, tmp_path, command, {"WANDB_API_KEY": SECRET})
    assert "***" in printed and SECRET not in printed


def test_a_short_value_inside_another_variable(lws_env, tmp_path):
    env = {"DB_PASSWORD": "hunt3r", "DB": "hunt3r:$(LWSBOOT_RANK)"}
    assert "hunt3r" not in everything_printed(lws_env, tmp_path, ["true", "-phunt", "u:hunt3r"], env)


def test_what_only_tells_about_a_secret_is_not_one():
    env = {
        "RAY_AUTH_MODE": "token",
        "USE_AUTH": "true",
        "HF_TOKEN_PATH": "/data",
        "AUTH_SERVICE_PORT": "8000",
        "PWD": "/work",
        "MAX_TOKEN_LEN": "4096",
        "HF_TOKEN": "$(HF_TOKEN)",
        "MYSQL_PWD": f"{SECRET}\n",
    }
    assert secret_values(env) == {SECRET}


@pytest.mark.parametrize("output", [["-o", "json"], [], ["--pod", "a-0"]])
def test_plan_prints_no_variables_value(output):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"API_KEY": SECRET}}
    pod = container(
        *("lwsboot", "run", "--", "login", "$(API_KEY)", SECRET, SECRET[::-1]),
        env=[{"name": "HF_TOKEN", "value": SECRET[::-1]}],
        envFrom=[{"configMapRef": {"name": "c"}}],
    )
    printed = lwsboot("plan", "-", *output, stdin=text_of(config, lws("a", 1, pod))).stdout
    assert "login" in printed and SECRET not in printed and SECRET[::-1] not in printed


HARD = [
    *(f"psql postgres://u:{SECRET}{sign}{SECRET}@db/x" for sign in "$&(/@"),
    f"export DB_PASSWORD='{SECRET}&{SECRET}'",
    f'export DB_PASSWORD="{SECRET};\\"{SECRET}"',
    f"export DB_PASSWORD={SECRET}\\&{SECRET}",
    f"export DB_PASSWORD='{SECRET} {SECRET}",
    "x --extra " + json.dumps(json.dumps({"api_key": f'{SECRET}"{SECRET}', "n": 1})),
    "x --extra " + json.dumps({"password": f'{SECRET}" {SECRET}'}),
    f"curl 'https://b/o?X-Amz-Credential={SECRET}&X-Amz-Signature={SECRET}'",
    *(f"curl -H '{header}: {SECRET}'" for header in ("Authorization", "api-key")),
    "x --extra " + json.dumps({"password": f"${SECRET}"}),
    f"curl https://b/o?sv=1&sig={SECRET}%3D",
]


@pytest.mark.parametrize("line", HARD)
def test_secrets_that_hold_punctuation(lws_env, tmp_path, line):
    assert SECRET not in " ".join(mask_command(["sh", "-c", line], keep_code=False))
    assert SECRET not in everything_printed(lws_env, tmp_path, ["true", "sh", "-c", line])
    assert SECRET not in everything_printed(lws_env, tmp_path, [line])  # "command not found"


def test_masking_leaves_the_rest_to_be_read():
    line = 'git clone https://host/repo@v1; x --token $T --api-key "${KEY}" --extra {"token": 1, "n": 2} -v'
    assert mask_command(["sh", "-c", line], keep_code=False)[2] == line.replace('": 1,', '": ***,')


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (["true", "login", SECRET], "running true"),
        (["env", f"A={SECRET}", "true"], "running true"),
        (["bash", "-euc", f": login {SECRET}"], "running bash"),
        (["bash", "-c", "-e", "-o", "pipefail", f":\n: {SECRET}"], "running bash"),
    ],
)
def test_only_the_programs_name_is_logged(lws_env, command, line):
    done = lwsboot("run", "--wait=none", "--framework=torch", *command, env=lws_env())
    assert done.stderr.endswith(f"lwsboot: {line}\n") and SECRET not in done.stderr


def test_what_lwsboot_added_and_removed_is_logged(lws_env, tmp_path):
    (tmp_path / "vllm").symlink_to(shutil.which("true"))
    done = lwsboot("run", "--wait=none", tmp_path / "vllm", "serve", SECRET, "-tp", "2", "--grpc", env=lws_env())
    added = f"--nnodes 2 --node-rank 1 --master-addr {name_of(0)} --headless"
    assert done.stderr.endswith(f"lwsboot: running vllm serve; added {added}; removed --grpc\n")


@pytest.mark.parametrize(
    "word",
    [
        f"hf_{SECRET}{SECRET}",
        f"X-Auth-Token: {SECRET}",
        f"X-Auth-Token:{SECRET}",
        f"PRIVATE-TOKEN:{SECRET}",
        f"{{api_key:{SECRET}}}",
        f"{{api_key: {SECRET}}}",
        f"{{model: m, api_key: '{SECRET}'}}",
        f"https://hooks.slack.com/services/T0/B0/{SECRET}",
        f"eyJ{SECRET}.{SECRET}.{SECRET}",
    ],
)
def test_the_pod_and_status_mask_the_same(lws_env, tmp_path, word):
    assert SECRET not in logs.masked(f"failed with {word}", ())
    assert SECRET not in everything_printed(lws_env, tmp_path, ["true", "--extra", word])
    assert SECRET not in everything_printed(lws_env, tmp_path, ["torchrun", "--nnodes", word, "x"])


def test_group_json_masks_any_value_of_the_users_that_could_be_a_secret(lws_env, tmp_path):
    url = f"https://chat.example.com/hook/{SECRET}"
    env = lws_env(env={"NOTIFY": url, "EPOCHS": "10", "STORE": name_of(0)})
    command = ["true", f"--notify={url}", "--epochs", "10", name_of(0)]
    done = lwsboot("run", "--wait=none", "--framework=torch", "--out", tmp_path / "out", *command, env=env)
    assert SECRET not in done.stderr + "".join(map(read, tmp_path.glob("out/*")))
    stored = json.loads(read(tmp_path / "out/group.json"))["command"]
    assert stored == ["true", "--notify=***", "--epochs", "10", name_of(0)]


@pytest.mark.parametrize(
    "word",
    [
        "/data/checkpoints/" + "Run2/" * 12,
        "hf_hub_download_with_retry",
        "s3://b/ASIA-pacific-training-data",
        "auth:8080/x",
    ],
)
def test_ordinary_text_is_no_secret(word):
    assert mask_command(["x", word]) == ["x", word]


@pytest.mark.parametrize("name", ["API_KEY2", "GITHUBTOKEN", "SSHPASS", "GH_PAT"])
def test_other_names_of_secrets(name):
    assert secret_values({name: f"${SECRET}"}) == {f"${SECRET}"}


def test_one_secret_does_not_uncover_another(lws_env, tmp_path):
    command = ["true", "--client-secret", SECRET]
    assert SECRET not in everything_printed(lws_env, tmp_path, command, {"DB_PASSWORD": "secret"})


def test_a_value_that_a_message_shortens(lws_env, tmp_path):
    command = ["torchrun", "--nnodes", SECRET * 20, "x"]
    assert SECRET not in everything_printed(lws_env, tmp_path, command, {"HF_TOKEN": SECRET * 20})


def test_a_finding_holds_no_variables_value():
    pod = container(env=[{"name": "HF_TOKEN", "value": SECRET}])
    pod["containers"][0]["command"] = f"wandb login {SECRET}"
    assert "wandb login ***" in lwsboot("plan", "-", stdin=text_of(lws("a", 1, pod))).stdout


def test_local_hides_a_value_that_is_no_code():
    pod = container("true", "$(DB_PASSWORD)", env=[{"name": "DB_PASSWORD", "value": "Summer2026!x"}])
    assert "will run: true ***" in lwsboot("local", "-f", "-", stdin=text_of(lws("a", 1, pod))).stderr


@pytest.mark.parametrize("code", ["$(reboot)", "`reboot`", "x;reboot;"])
def test_local_hides_nothing_that_would_run(code):
    script = f"exit; curl https://u:{code}@h; x --token {code} --password {SECRET}"
    pod = container("sh", "-c", script, env=[{"name": "A_TOKEN", "value": code}])
    shown = lwsboot("local", "-f", "-", stdin=text_of(lws("a", 1, pod))).stderr
    assert shown.count("reboot") == 2 and SECRET not in shown
