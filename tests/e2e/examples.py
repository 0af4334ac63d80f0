"""The files in examples/, fitted to a cluster without accelerators or vendors' images."""

import yaml

from tests.e2e.kube import REPOSITORY, WORKLOADS, mount, with_venv

EXAMPLES = [path for path in sorted((REPOSITORY / "examples").glob("*.yaml")) if path.stem != "rbac"]


def example(name, changes=None):
    """Its objects, after each text in `changes` has been replaced."""
    text = (REPOSITORY / "examples" / name).read_text()
    for old, new in (changes or {}).items():
        assert old in text, f"{name} no longer holds {old!r}"
        text = text.replace(old, new)
    return list(yaml.safe_load_all(text))


def pod_specs(data):
    """Each pod spec once, though a YAML alias may put it in several places."""
    if isinstance(data, dict) and "containers" in data:
        return [data]
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return list({id(spec): spec for child in children for spec in pod_specs(child)}.values())


def on_cpus(objects, image, venv, scripts=None, env=None, keeps_name=False):
    """The image is a stand-in, with the framework and the user's `scripts` mounted where it would hold them."""
    for spec in pod_specs(objects):
        (container,) = spec["containers"]
        spec.pop("nodeSelector", None)
        container.pop("resources", None)
        spec["terminationGracePeriodSeconds"] = 1
        container |= {} if keeps_name else {"name": "main"}
        container |= {"image": image, "imagePullPolicy": "Never"}
        if scripts:
            container["workingDir"] = "/app"
        with_venv(spec, venv, env)
        for name, workload in (scripts or {}).items():
            mount(spec, container, WORKLOADS / workload, f"/app/{name}")
    return objects


def as_it_stands(objects, framework, venv):
    """Only the vendor's image is replaced, by a stand-in with the framework mounted."""
    for spec in pod_specs(objects):
        (container,) = spec["containers"]
        prefix = "lwsboot" if container["image"].startswith("lwsboot-") else "stand-in"
        container["image"] = f"{prefix}-{framework}:test"
        with_venv(spec, venv)
    return objects


def prerequisites(objects, namespace):
    """Returns the Secrets that the examples' comments ask for, and a volume for each claim."""
    added = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"token": f"$({variable})"}}
        for name, variable in (("ray", "RAY_AUTH_TOKEN"), ("huggingface", "HF_TOKEN"))
    ]
    for claim in (each for each in objects if each["kind"] == "PersistentVolumeClaim"):
        spec = {
            "storageClassName": claim["spec"]["storageClassName"],
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {"namespace": namespace, "name": claim["metadata"]["name"]},
            "hostPath": {"path": f"/tmp/{namespace}", "type": "DirectoryOrCreate"},
        }
        added.append({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}, "spec": spec})
    return added


def torchrun_lws(replicas, size, subdomain_policy):
    changes = {
        "replicas: 2": f"replicas: {replicas}",
        "size: 3": f"size: {size}",
        "UniquePerReplica": subdomain_policy,
    }
    objects = example("torchrun-lws.yaml", changes)
    return on_cpus(
        objects, "lwsboot-pytorch:test", "torch", {"serve.py": "then_stay.py"}, {"WORKLOAD": "all_reduce.py"}
    )


def torchrun_jobset(completions, script):
    changes = {
        "completions: 2": f"completions: {completions}",
        "parallelism: 2": f"parallelism: {completions}",
        '--size, "4"': f'--size, "{2 * completions}"',
    }
    objects = example("torchrun-jobset.yaml", changes)
    return on_cpus(objects, "lwsboot-pytorch:test", "torch", {"train.py": script}, {"WORKLOAD": "all_reduce.py"})
