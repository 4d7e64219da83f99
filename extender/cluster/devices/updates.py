"""What follows in the cluster state when one of the objects of DRA has changed."""

from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.model.dra.claims import ResourceClaim
from extender.model.dra.needs import ClaimKey
from extender.model.dra.slices import Slice


def slice_changed(cluster: Cluster, key: tuple[str, str], old: Slice | None, new: Slice | None) -> None:
    _rewrite(cluster, cluster.pools.replace(key[1], old, new))


def taint_rule_changed(cluster: Cluster, *_: object) -> None:
    catalog, rules = cluster.catalog, []
    for store in catalog.taint_rules.values():
        for rule in filter(None, (store.last_known(name) for _, name in store.names())):
            if not rule.device_class:
                rules.append(rule)
            elif of_class := catalog.device_classes.last_known(rule.device_class):
                rules.append(rule._replace(selectors=of_class.selectors + rule.selectors))
    _rewrite(cluster, cluster.pools.set_taint_rules(rules))


def claim_changed(
    cluster: Cluster, key: ClaimKey, old: ResourceClaim | None, new: ResourceClaim | None
) -> None:
    index, uids = cluster.claims, set(cluster.claims.named_by.get(key, ()))
    for claim, is_present in ((old, False), (new, True)):
        if claim:
            index.index_claim(key, claim, is_present)
            uids.update(claim.users, claim.made_for[:1] if claim.made_for else ())
    before, after = (claim.devices if claim else () for claim in (old, new))
    for devices, change in ((before, Change.POD_LEFT), (after, Change.POD_PLACED)):
        cluster.device_use.unsettle(nodes := cluster.pools.nodes_with(each[:3] for each in devices))
        for node in nodes if before != after else ():
            cluster.changed(change, node)
    placed = [
        pod for uid in uids for each in (cluster.assumed, cluster.expected) if (pod := each.pods.get(uid))
    ]
    cluster.device_use.unsettle(pod.node for pod in placed)
    cluster.recount_claims(placed)
    cluster.device_use.settle()  # here, a little at a time, and not all at once when a verb asks


def class_changed(cluster: Cluster, *_: object) -> None:
    served = cluster.claims.served
    cluster.claims.index_classes()
    taint_rule_changed(cluster)
    _predict_again(cluster)
    if served != cluster.claims.served:
        cluster.device_use.unsettle(node.name for node in cluster.nodes if node.devices)
        cluster.changed(Change.NODE)


def template_changed(cluster: Cluster, *_: object) -> None:
    _predict_again(cluster)


def index_catalog(cluster: Cluster) -> None:
    """For a new cluster state that was given a full catalog, and has no nodes or pods yet."""
    catalog = cluster.catalog
    for _, name in catalog.resource_slices.names():
        cluster.pools.replace(name, None, catalog.resource_slices.last_known(name))
    for key in catalog.resource_claims.names():
        if claim := cluster.claims.get(key):
            cluster.claims.index_claim(key, claim, True)
    class_changed(cluster)


def end_pod(cluster: Cluster, uid: str) -> None:
    """Removes it and releases its claims, where there is no controller to do so."""
    cluster.remove_pod(uid)
    for key in cluster.claims.used_by.get(uid, ()):
        if old := cluster.claims.get(key):
            new = old._replace(users=tuple(each for each in old.users if each != uid))
            new = new if new.users else ResourceClaim(old.spec, old.made_for)
            cluster.catalog.resource_claims.put(*key, new)
            claim_changed(cluster, key, old, new)


def _rewrite(cluster: Cluster, names: set[str]) -> None:
    """A node is given its devices whenever it is set."""
    for node in filter(None, map(cluster.nodes.get, names)):
        cluster.set_node(node)
    cluster.device_use.settle()


def _predict_again(cluster: Cluster) -> None:
    for slot in cluster.device_use.predicted_slots():
        cluster.device_use.unsettle([cluster.nodes.names[slot]])
        cluster.recount_claims(cluster.assumed.pods_on(slot))
