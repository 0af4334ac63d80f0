import pytest

from lwsboot.core.base.errors import variable_for
from lwsboot.core.option_values import duration
from lwsboot.core.options import resolve_options
from tests.support import events, prepare, refused


def test_flag_beats_variable_beats_annotation(launch):
    given = {"env": {"LWSBOOT_PORT": "2"}, "annotations": {"lwsboot/port": "3"}}
    assert launch(port=1, **given).options.port == 1
    assert launch(**given).options.port == 2
    assert launch(annotations=given["annotations"]).options.port == 3


@pytest.mark.parametrize("value", ["", "tcp://10.0.0.1:80", "tcp://[fd00::1]:80"])
def test_an_empty_variable_or_a_service_link_is_unset(launch, value):
    made = launch(env={"LWSBOOT_PORT": value, "LWSBOOT_SERVICE_HOST": "10.0.0.1", "LWSBOOT_PORT_80_TCP_PORT": "80"})
    assert (made.options.port, events(made)) == (None, [])


def test_a_misspelt_name_gets_a_warning(launch):
    notes = launch(env={"LWSBOOT_TIMOUT": "1"}, annotations={"lwsboot/scop": "pod", "lwsboot/out": "/etc"}).notes
    assert [note.message for note in notes] == [
        "LWSBOOT_TIMOUT is not an option (did you mean LWSBOOT_TIMEOUT?)",
        "annotation lwsboot/out is ignored: only a flag or LWSBOOT_OUT can set it",
        "annotation lwsboot/scop is not an option (did you mean scope?)",
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("size", value) for value in ("0", "-1", "+2", "1_0", "２", "2.0", "999999999999", "9" * 5000)),  # noqa: RUF001
        *(("timeout", value) for value in ("-1", "soon", "nan", "inf", "1w", "1h1h", "1h30", "h")),
        *(("jobs", value) for value in ("a=1", "a=1x1,a=1x1", "A=1x1")),
        ("port", "65536"),
        ("wait", "leaders"),
        ("framework", "none,vllm"),
        ("framework", "pytorch"),
        ("subdomain", "a b"),
        ("tf_roles", "master"),
        ("pod_ip", "1.2.3"),
    ],
)
def test_a_bad_value_names_its_source_and_the_yaml(lws_env, name, value):
    with refused(f"--{name.replace('_', '-')} is '{value[:20]}", f"name: LWSBOOT_{name.upper()}"):
        prepare(lws_env(), **{name: value})


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("10m", 600), ("1h30m", 5400), ("0", 0), ("0.5", 0.5), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("framework", "vLLM, Ray", "vllm,ray"),
        ("wait", "ALL", "all"),
        ("wait", "off", "none"),
        ("scope", "Workers ", "workers"),
        ("subgroup-policy", "leaderexcluded", "LeaderExcluded"),
        ("tf-roles", "Chief,PS=1", "chief,ps=1"),
        *(("api", typed, "off") for typed in ("false", "False", "no", "0", "OFF")),
        *(("dns-probe", typed, "on") for typed in ("true", "yes", "1")),
        *(("timeout", typed, "600") for typed in ("10min", "10 minutes", "10M", "600 sec")),
        *(("timeout", typed, "25h") for typed in ("1d1h", "1 day 60 min")),
        ("size", "2\n", "2"),
    ],
)
def test_options_as_people_type_them(name, typed, meant):
    def parsed(flags, env, annotations):
        return resolve_options(flags, env, annotations)._replace(settings={})

    expected = parsed({name: meant}, {}, {})
    assert parsed({name: typed}, {}, {}) == expected
    assert parsed({}, {variable_for(name): typed}, {}) == expected
    assert parsed({}, {}, {f"lwsboot/{name}": typed}) == expected


def test_annotations_are_off_however_that_is_typed(launch):
    assert launch(env={"LWSBOOT_ANNOTATIONS": "False"}, annotations={"lwsboot/port": "3"}).options.port is None


def test_an_inner_lwsboot_keeps_a_flag_that_beat_a_variable(case_env):
    outer = prepare({**case_env("statefulset-tensorflow"), "LWSBOOT_SIZE": "9"}, size=3)
    assert prepare(outer.environment()).group.size == 3
    assert prepare({**outer.environment(), "LWSBOOT_SIZE": "4"}).group.size == 4


def test_an_inner_lwsboot_may_choose_another_scope(case_env):
    outer = prepare(case_env("lws-excluded-worker"), "torchrun x", size=5)
    inner = prepare(outer.environment(), "torchrun x", scope="subgroup").environment()
    assert (inner["PET_NNODES"], inner["LWSBOOT_RANK"]) == ("2", "1")


@pytest.mark.parametrize("text", ["{", "[]", '{"options": 1}', '{"options": {"size": 1}}', "[" * 100000])
def test_a_damaged_state(launch, text):
    with refused("LWSBOOT_STATE is damaged"):
        launch(env={"LWSBOOT_STATE": text})
