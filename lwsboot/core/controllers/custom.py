"""Any other controller. The user says who the pod is, by references to its variables in --rank-from and the like."""

import re
from collections.abc import Collection

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import is_dns_label, is_ip, is_loopback, split_ordinal
from lwsboot.core.base.secret_values import looks_secret
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.controllers import facts
from lwsboot.core.controllers.contract import Controller, PodQuery
from lwsboot.core.model.group import Group, Member, MemberList, WholeGroup, check_size
from lwsboot.core.model.options import WHO_THE_POD_IS, Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.option_table import SPECS

_REFERENCE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)")
_BARE_VARIABLE = re.compile(r"^[A-Z_][A-Z0-9_]*(?=$| ?[-+] ?[0-9]+$)")  # Such as INDEX or INDEX+1.
_RANK = re.compile(r"\{rank([-+][0-9]{1,9})?\}")


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group that the options describe."""
    facts.check_scope(options, "a pod that --rank-from describes", "group")
    rank_fact = _expanded(pod, options, "rank-from")
    size_fact = _size(pod, options)
    if not rank_fact:
        raise _missing_option("rank-from", options)
    if not size_fact:
        raise _missing_option("size-from", options)
    rank = _evaluate(rank_fact, (pod.host, pod.name))
    size = check_size(facts.number(size_fact), size_fact.source)
    fix = "Ranks count from 0. If the size leaves the leader out, add +1 to it."
    facts.check_rank(rank, size, size_fact.source, fix)
    members, names_source = _members(pod, options, size)
    _check_own_name(pod, members, rank, rank_fact.source)
    whole = WholeGroup(size, rank, members[0].name)
    sources = {"rank": rank_fact.source, "size": size_fact.source, "names": names_source}
    return Group("custom", options.scope, MemberList(members), rank, whole, sources=sources)


def _missing_option(option: str, options: Options) -> Error:
    given = next(name for name in WHO_THE_POD_IS if name in options.settings)
    fix = set_option(option, SPECS[option].example)
    return facts.error_about(options.source(given), f"needs --{option} beside it", fix)


def _expanded(pod: Pod, options: Options, option: str) -> Fact | None:
    """Returns the option with its references replaced. The kubelet expands only what is defined earlier in `env:`."""
    given = facts.option(options, option)
    if not given:
        return None

    def replace(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2] or reference[3]
        return _value_of(name, pod, given.source)

    text = _BARE_VARIABLE.sub(r"$(\g<0>)", given.value)
    return given._replace(value=_REFERENCE.sub(replace, text))


def _value_of(name: str, pod: Pod, source: str) -> str:
    """Returns the value of a variable to which the option `source` refers."""
    value = pod.env.get(name)
    if not value and name == "HOSTNAME":
        value = pod.host
    if not value:
        problem = f"refers to {name}, which this container doesn't have{did_you_mean(name, pod.env)}"
        fix = "Correct the name. Many controllers give no variables to an init container."
        raise facts.error_about(source, problem, fix)
    if looks_secret(name):
        raise facts.error_about(source, f"refers to {name}, which looks like a secret", "Refer to another variable.")
    return value


def _evaluate(fact: Fact, pod_names: Collection[str] = ()) -> int:
    """Returns the value of a number with an optional offset. `+1` is for a leader that is counted apart.

    Any of `pod_names` stands for the ordinal in which it ends.
    """
    text = fact.value.replace(" ", "")
    for name in pod_names:
        parts = split_ordinal(name)
        if parts and re.fullmatch(rf"{re.escape(name)}([-+][0-9]+)?", text):
            text = text.replace(name, str(parts[1]), 1)
    if match := re.fullmatch(r"([0-9]{1,18})([-+][0-9]{1,18})?", text):
        number = int(match[1]) + int(match[2] or 0)
        if number >= 0:
            return number
    problem = f"gives {quoted(fact.value)}, but must give a whole number"
    if pod_names:
        problem += ", or this pod's name if that ends in one"
    raise facts.error_about(fact.source, problem, "Refer to another variable.")


def _size(pod: Pod, options: Options) -> Fact | None:
    """Returns the size from --size-from or --size."""
    size = _expanded(pod, options, "size-from")
    if size:
        size = size._replace(value=str(_evaluate(size)))
    return facts.agree("the group size", size, facts.option(options, "size"), fix="Remove one of them.")


def _members(pod: Pod, options: Options, size: int) -> tuple[list[Member], str]:
    """Returns the members, and the source of their names. Without a pattern, only the leader has an address."""
    leader = _expanded(pod, options, "leader-from")
    pattern = _expanded(pod, options, "peer-pattern")
    if pattern and not _RANK.search(pattern.value):
        fix = set_option("peer-pattern", "$(MY_GROUP)-{rank}.$(MY_SERVICE)")
        raise facts.error_about(pattern.source, "has no {rank}, so all pods get one name", fix)
    if not leader and not pattern:
        if size > 1:
            raise _missing_option("leader-from", options)
        return [Member("localhost", "localhost")], "no group"

    subdomain = facts.own_subdomain(pod)
    suffix = ""
    if facts.namespace_of(pod):
        suffix = facts.namespace_zone(pod, options).suffix
    members = []
    for rank in range(size):
        if given_name := _given_name(rank, leader, pattern):
            name = _full_name(given_name, subdomain, suffix)
            members.append(Member(name, name))
        else:
            members.append(Member(f"rank-{rank}", ""))
    return members, " and ".join(fact.source for fact in (leader, pattern) if fact)


def _given_name(rank: int, leader: Fact | None, pattern: Fact | None) -> Fact | None:
    if rank == 0 and leader:
        return leader
    if not pattern:
        return None
    name = _RANK.sub(lambda placeholder: str(rank + int(placeholder[1] or 0)), pattern.value)
    return Fact(name, pattern.source)


def _full_name(given: Fact, subdomain: Fact | None, suffix: str) -> str:
    """Completes a name as the pod's search list would. A name that ends in a dot is complete already.

    `suffix` is <namespace>.svc.<domain>, or empty if the namespace is unknown.
    """
    name = given.value
    if is_ip(name) or is_loopback(name):
        return name
    labels = name.removesuffix(".").split(".")
    if not all(map(is_dns_label, labels)):
        problem = f"gives {quoted(name)}, which is not a DNS name or an address"
        raise facts.error_about(given.source, problem, "Give it without a port.")
    if name.endswith(".") or not suffix:
        return name.removesuffix(".")
    namespace, _, domain = suffix.split(".", 2)
    if len(labels) > 2 and labels[-1] == "svc":
        return f"{name}.{domain}"
    if _ends_in_namespace(labels, namespace, subdomain):
        return f"{name}.svc.{domain}"
    if len(labels) <= 2:
        return f"{name}.{suffix}"
    return name


def _ends_in_namespace(labels: list[str], namespace: str, subdomain: Fact | None) -> bool:
    if labels[-1] != namespace:
        return False
    if len(labels) == 2:  # It is <host>.<subdomain> if the subdomain has the same name as the namespace.
        return not subdomain or subdomain.value != namespace
    return len(labels) == 3


def _check_own_name(pod: Pod, members: list[Member], rank: int, source: str) -> None:
    """Raises Error if two ranks have one name, or if this pod's name is at another rank, which two pods would take."""
    names = [member.name for member in members]
    if len(set(names)) < len(names):
        raise Error("the leader's name is that of another rank too", "Shift the pattern, as in {rank+1} or {rank-1}.")
    entry = pod.own_entry()
    if not entry or not facts.own_subdomain(pod):
        return
    _, own_name = entry
    if own_name in names and names[rank] != own_name:
        problem = f"gives rank {rank}, but this pod's name {pod.host} is that of rank {names.index(own_name)}"
        fix = "Refer to the variable that counts the leader as 0 and each worker once."
        raise facts.error_about(source, problem, fix)


CONTROLLER = Controller(derive, find_peer=lambda pod, group, peer: PodQuery())
