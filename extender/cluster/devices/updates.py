"""What follows in the cluster state when a slice, a claim, a template or a class has changed."""

from extender.cluster.changes import Change
from extender.cluster.state import Cluster
from extender.model.dra.claims import ResourceClaim
from extender.model.dra.needs import ClaimKey
from extender.model.dra.slices import Slice


def slice_changed(cluster: Cluster, key: tuple[str, str], old: Slice | None, new: Slice | None) -> None:
    for name in cluster.pools.replace(key[1], old, new):
        if node := cluster.nodes.get(name):
            cluster.set_node(node)
    cluster.device_use.settle()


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
    cluster.claims.index_classes()


def end_pod(cluster: Cluster, uid: str) -> None:
    """Removes it and releases its claims, where there is no controller to do so."""
    cluster.remove_pod(uid)
    for key in cluster.claims.used_by.get(uid, ()):
        if old := cluster.claims.get(key):
            new = old._replace(users=old.users - {uid})
            new = new if new.users else ResourceClaim(old.spec, old.made_for)
            cluster.catalog.resource_claims.put(*key, new)
            claim_changed(cluster, key, old, new)


def _predict_again(cluster: Cluster) -> None:
    for slot in cluster.device_use.predicted_slots():
        cluster.device_use.unsettle([cluster.nodes.names[slot]])
        cluster.recount_claims(cluster.assumed.pods_on(slot))
