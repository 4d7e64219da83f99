"""The admission webhook, which sends GPU pods to our scheduler and warns of mistaken annotations."""
