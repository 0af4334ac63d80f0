"""Any other controller: the user says who the pod is, by references to its variables."""

import re
from collections.abc import Collection

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.masking import looks_secret
from lwsboot.core.base.parsing import is_dns_label, is_ip, is_loopback, split_ordinal
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.controllers import facts
from lwsboot.core.controllers.contract import Controller, PodQuery
from lwsboot.core.model.group import Group, Member, MemberList, WholeGroup, check_size
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.options import SPECS, WHO_THE_POD_IS

_REFERENCE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)")
_RANK = re.compile(r"\{rank([-+][0-9]{1,9})?\}")


def is_asked_for(options: Options) -> bool:
    return any(name in options.settings for name in WHO_THE_POD_IS)


def _expanded(pod: Pod, options: Options, option: str) -> Fact | None:
    """The kubelet expands only what is defined earlier in `env:`."""
    if not (given := facts.option(options, option)):
        return None

    def value(name: str) -> str:
        if not (found := pod.env.get(name) or (pod.host if name == "HOSTNAME" else "")):
            cause = f"{given.source} refers to {name}, which this container doesn't have{did_you_mean(name, pod.env)}"
            raise Error(cause, "Correct the name. Many controllers give no variables to an init container.")
        if looks_secret(name):
            raise Error(f"{given.source} refers to {name}, which looks like a secret", "Refer to another variable.")
        return found

    text = re.sub(r"^[A-Z_][A-Z0-9_]*(?=$| ?[-+] ?[0-9]+$)", r"$(\g<0>)", given.value)
    return given._replace(value=_REFERENCE.sub(lambda found: value(found[found.lastindex or 1]), text))


def _number(fact: Fact, own_names: Collection[str] = ()) -> int:
    """`+1` is for a leader that is counted apart from its workers. The pod's own name stands for its ordinal."""
    text = fact.value.replace(" ", "")
    for name in own_names:
        if (numbered := split_ordinal(name)) and re.fullmatch(rf"{re.escape(name)}([-+][0-9]+)?", text):
            text = text.replace(name, str(numbered[1]), 1)
    terms = re.fullmatch(r"([0-9]{1,18})([-+][0-9]{1,18})?", text)
    if not terms or (number := int(terms[1]) + int(terms[2] or 0)) < 0:
        wanted = "a whole number" + (", or this pod's name if that ends in one" if own_names else "")
        raise Error(f"{fact.source} gives {quoted(fact.value)}, but must give {wanted}", "Refer to another variable.")
    return number


def _full_name(name: str, source: str, namespace: str, subdomain: str, suffix: str) -> str:
    """As the pod's search list would complete it. A name that ends in a dot stays as it is."""
    labels = name.removesuffix(".").split(".")
    if is_ip(name) or is_loopback(name):
        return name
    if not all(map(is_dns_label, labels)):
        raise Error(f"{source} gives {quoted(name)}, which is no DNS name or address", "Give it without a port.")
    if name.endswith(".") or not suffix:
        return name.removesuffix(".")
    if labels[-1] == "svc" and len(labels) > 2:
        return f"{name}.{suffix.split('.', 2)[2]}"
    if len(labels) in (2, 3) and labels[-1] == namespace and (len(labels) == 3 or subdomain != namespace):
        return f"{name}.{suffix.partition('.')[2]}"
    return f"{name}.{suffix}" if len(labels) <= 2 else name


def _members(pod: Pod, options: Options, size: int) -> tuple[list[Member], str]:
    leader, pattern = _expanded(pod, options, "leader-from"), _expanded(pod, options, "peer-pattern")
    if pattern and not _RANK.search(pattern.value):
        example = "$(MY_GROUP)-{rank}.$(MY_SERVICE)"
        raise Error(f"{pattern.source} has no {{rank}}, so all pods get one name", set_option("peer-pattern", example))
    if not leader and not pattern:
        if size > 1:
            raise _lacking("leader-from", options)
        return [Member("localhost", "localhost")], "no group"
    namespace, subdomain = facts.namespace_of(pod), facts.own_subdomain(pod)
    suffix = facts.namespace_zone(pod, options).suffix if namespace else ""
    members = []
    for rank in range(size):
        if rank == 0 and leader:
            name, source = leader
        elif pattern:
            name, source = _RANK.sub(lambda found: str(rank + int(found[1] or 0)), pattern.value), pattern.source  # noqa: B023
        else:
            members.append(Member(f"rank-{rank}", ""))
            continue
        name = _full_name(name, source, suffix.partition(".")[0], subdomain.value if subdomain else "", suffix)
        members.append(Member(name, name))
    return members, " and ".join(fact.source for fact in (leader, pattern) if fact)


def _lacking(option: str, options: Options) -> Error:
    given = next(options.source(name) for name in WHO_THE_POD_IS if name in options.settings)
    return Error(f"{given} needs --{option} beside it", set_option(option, SPECS[option].example))


def _check_own_name(pod: Pod, members: list[Member], rank: int, source: str) -> None:
    """A pod that finds its own name at another rank would give two pods one rank."""
    entry = pod.own_entry() if facts.own_subdomain(pod) else None
    names = [each.name for each in members]
    if len(set(names)) < len(names):
        raise Error("the leader's name is that of another rank too", "Shift the pattern, as in {rank+1} or {rank-1}.")
    if entry and entry[1] in names and names[rank] != entry[1]:
        cause = f"{source} gives rank {rank}, but this pod's name {pod.host} is that of rank {names.index(entry[1])}"
        raise Error(cause, "Refer to the variable that counts the leader as 0 and each worker once.")


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a pod that --rank-from describes", "group")
    rank_fact, size_fact = _expanded(pod, options, "rank-from"), _expanded(pod, options, "size-from")
    size_fact = size_fact and size_fact._replace(value=str(_number(size_fact)))
    size_fact = facts.agree("the group size", size_fact, facts.option(options, "size"), fix="Remove one of them.")
    if not rank_fact or not size_fact:
        raise _lacking("size-from" if rank_fact else "rank-from", options)
    rank, size = _number(rank_fact, (pod.host, pod.name)), check_size(facts.number(size_fact), size_fact.source)
    facts.check_rank(
        rank, size, size_fact.source, "Ranks count from 0. If the size leaves the leader out, add +1 to it."
    )
    members, names = _members(pod, options, size)
    _check_own_name(pod, members, rank, rank_fact.source)
    sources = {"rank": rank_fact.source, "size": size_fact.source, "names": names}
    return Group(
        "custom", options.scope, MemberList(members), rank, WholeGroup(size, rank, members[0].name), sources=sources
    )


CONTROLLER = Controller(
    lambda pod: False,  # The options choose it.
    derive,
    lambda pod: {},
    lambda spec, pod, options: {},
    find_peer=lambda pod, group, peer: PodQuery(),
)
