"""What a server's errors and settings mean: an outage, or something that somebody must change."""

import logging
import re

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.stores.lanes import NotSent, refused
from longrun.stores.redis.endpoint import Address, Endpoint

# Any other error passes with time. ASK does too: while a slot moves, no node has all its keys.
_CURES = {
    "WRONGPASS|AUTH|password": "refused authentication: the URL's password or user is wrong",
    "^(MOVED|CROSSSLOT)|in cluster mode": "is a node of a cluster: use redis+cluster:// in the URL",
    "unknown command .(EVAL|SELECT)": "is a sentinel, or has no scripts: {}",
    "cluster support disabled": "is not a cluster: use redis:// in the URL",
    "^NOPERM|ACL failure|user executing the script": "denies what longrun needs: {}",
    "^DENIED|unknown command|DB index|an integer|Client names|VERIFY_FAILED": "cannot be used: {}",
}


class OutOfMemory(NotSent):
    """The server is at its `maxmemory`."""


def describe(address: Address) -> str:
    return f"Redis at {address[0]}:{address[1]}".removesuffix(":0")


def explain(server: str, error: object, *, was_sent: bool = True) -> StoreUnavailable:
    text = str(error)[:300]
    if "OOM command not allowed" in text:
        return OutOfMemory(f"{server} is out of memory")
    for sign, cure in _CURES.items():
        if re.search(sign, text):
            return (StoreMisconfigured if was_sent else refused)(f"{server} {cure.format(text)}")
    return (StoreUnavailable if was_sent else NotSent)(f"{server} is unavailable: {text}")


def judge(server: str, endpoint: Endpoint, root: str, greeting: str) -> None:
    """Refuse a server that cannot keep jobs. `greeting` is the reply of `lua/greeting.lua`."""
    facts = dict(re.findall(r"(?m)^(\w+):(.*?)\r?$", greeting))
    if facts["denied"]:
        raise refused(f"{server} denies what longrun needs: {facts['denied']} on ~{root}*")
    if facts["has_channel"] != "true":
        logging.getLogger("longrun").warning(
            "%s denies longrun its channel, so waiters poll: grant +@pubsub &%snews", server, root
        )
    policy, cures = facts.get("maxmemory_policy", "not shown by INFO"), []
    if policy != "noeviction" and not endpoint.allows_eviction:
        cures.append(f"set maxmemory-policy noeviction (it is {policy})")
    # A primary keeps its backlog while it has a replica, and for `repl-backlog-ttl` after.
    has_copy = facts.get("repl_backlog_active") == "1" or facts.get("role") == "slave"
    may_lose = facts.get("aof_enabled") != "1" and not has_copy and not endpoint.allows_data_loss
    if may_lose:
        cures.append("set appendonly yes or add a replica")
    if cures:
        cure = ", and ".join(cures) if "role" in facts else "allow INFO (+info), which would tell"
        raise refused(
            f"{server} may forget an idempotency key, and that work would run twice: {cure}, or "
            f"accept the risk with ?allow_{'data_loss' if may_lose else 'eviction'}=true in the URL"
        )
