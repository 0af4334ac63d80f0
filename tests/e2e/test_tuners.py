"""Real fine-tuners, verl and Dynamo on two hosts. They need root, but no cluster."""

import json
import subprocess

import pytest

from tests.e2e.hosts import run_on_two_hosts, venv_env
from tests.e2e.kube import WORKLOADS
from tests.e2e.test_frameworks import MODEL, VLLM_ON_CPU

pytestmark = pytest.mark.heavy
TUNERS = WORKLOADS / "tuners"
UNTIL_IT_ENDS = '"$@"; echo "EXIT=$?"'
ONE_EPOCH = "--num_train_epochs 1 --per_device_train_batch_size 1 --gradient_accumulation_steps 1"
ON_CPUS = "--use_cpu true --ddp_backend gloo --report_to none"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A folder with a tiny model and eight rows of data."""
    folder = tmp_path_factory.mktemp("job")
    command = ["unshare", "--net", "python", TUNERS / "tiny_job.py", folder]
    subprocess.run(command, env=venv_env("tuners"), check=True)
    return folder


def run(tmp_path, venv, line, script=UNTIL_IT_ENDS, **env):
    """Each host's script gets lwsboot's command as "$@". All that it starts ends with it, and has its own /run."""
    own_folders = "mount -t tmpfs none /run; mount -t tmpfs none /dev/shm; cd /run"
    wrapper = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", f"{own_folders}\n{script}", "sh"]
    env |= {"PYTHONPATH": str(TUNERS), "HOME": "/run", "TMPDIR": "/run"}
    addresses = ["192.0.2.1", "192.0.2.2"]
    return run_on_two_hosts(tmp_path, venv, ["--", *line.split()], addresses, env=env, wrapper=wrapper, timeout=900)


def while_workers_stay(tmp_path, leaders_script):
    """Returns a script whose worker runs until the leader is done."""
    return f"""
        if [ $LWS_WORKER_INDEX = 0 ]; then {leaders_script}; touch {tmp_path}/done; exit; fi
        "$@" &
        until [ -e {tmp_path}/done ]; do sleep 1; done
    """


def assert_shared_the_rows(logs, output):
    """A pod that trains alone takes eight steps."""
    assert all("EXIT=0" in log for log in logs), "\n".join(log[-5000:] for log in logs)
    (state,) = output.glob("**/checkpoint-*/trainer_state.json")
    assert json.loads(state.read_text())["global_step"] == 4


def test_llamafactory_trains_on_both_pods(tmp_path, job):
    line = f"llamafactory-cli train --stage sft --do_train --model_name_or_path {job}/model --template default"
    line += f" --dataset_dir {job} --dataset tiny --output_dir {tmp_path}/out {ONE_EPOCH} {ON_CPUS}"
    # It asks for an older release of datasets than ms-swift needs.
    logs = run(tmp_path, "tuners", line, MOCKED_MODULES="torchaudio", DISABLE_VERSION_CHECK="1")
    assert_shared_the_rows(logs, tmp_path / "out")


def test_swift_trains_on_both_pods(tmp_path, job):
    line = f"swift sft --model {job}/model --model_type llama --template default --torch_dtype float32"
    line += f" --dataset {job}/data.json --output_dir {tmp_path}/out {ONE_EPOCH} {ON_CPUS}"
    assert_shared_the_rows(run(tmp_path, "tuners", line), tmp_path / "out")


def test_composer_trains_on_both_pods(tmp_path):
    logs = run(tmp_path, "tuners", f"composer {TUNERS}/composer_trainer.py", MOCKED_MODULES="torchvision,mcli")
    for rank, log in enumerate(logs):
        assert f"RESULT rank={rank} steps=4" in log, log[-5000:]


def test_verl_runs_on_a_ray_cluster_of_both_pods(tmp_path, job):
    """Its trainers need GPUs. Its evaluation connects to Ray in the same way."""
    line = f"python -m verl.trainer.main_eval data.path={job}/answers.parquet"
    line += f" +reward.custom_reward_function={{path:{TUNERS}/count_nodes.py,name:compute_score}}"
    leader, _ = run(tmp_path, "tuners", line, while_workers_stay(tmp_path, '"$@"'), RAY_AUTH_TOKEN="for-tests")
    assert "{'test_score/nodes': np.float64(2.0)}" in leader, leader[-5000:]


def test_dynamo_answers_from_two_pods(tmp_path):
    line = f"python -m dynamo.vllm --model {' '.join(MODEL)} -tp $(LWSBOOT_NUM_PODS)"
    leaders_script = f"""
        python -m dynamo.frontend >/dev/null 2>&1 &
        ("$@"; touch ended) &
        (python {WORKLOADS}/ask_dynamo.py; touch ended) &
        until [ -e ended ]; do sleep 1; done"""
    env = {
        **VLLM_ON_CPU,
        "DYN_DISCOVERY_BACKEND": "file",
        "DYN_ENDPOINT_TYPES": "completions",  # The model has no chat template.
        "MOCKED_MODULES": "transformers.models.qwen2_vl.image_processing_qwen2_vl",
    }
    logs = run(tmp_path, "dynamo", line, while_workers_stay(tmp_path, leaders_script), **env)
    assert "RESULT five" in logs[0], "\n".join(log[-5000:] for log in logs)
