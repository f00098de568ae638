"""The baselines' cases on real networks.

They are apart from the studies so that their results are kept in a folder of their own, which a change to
the model does not make stale.
"""

from time import perf_counter

from sklearn.metrics import roc_auc_score

from inference import baselines, boosting, eigenmodel, graph_statistics, protocols


def on_network(network, seed):
    """AUCs. LightGBM has graph statistics for seen items, and features alone for unseen ones."""
    train, test = getattr(protocols, network)(seed)
    scores = {"cosine": baselines.cosine(test)} if train.feature_names else {}
    if protocols.SPLIT_BY[network] == "item":
        scores["lightgbm"] = baselines.lightgbm(train, test, seed)
    else:
        graph = graph_statistics.adjacency(baselines.rows(train), train.labels, len(train.ids))
        scores["resource_allocation"] = graph_statistics.resource_allocation(graph, baselines.rows(test))
        scores["lightgbm"] = boosting.links(train, test, seed)
    return {name: roc_auc_score(test.labels, score) for name, score in scores.items()}


def lightgbm_on_relation(network, fold):
    loaded, train, test, scored = protocols.relation(network, fold)
    start = perf_counter()
    predicted = boosting.relation(loaded, train, test, seed=0)
    return {"true": test.labels[scored], "predicted": predicted[scored], "seconds": perf_counter() - start}


def eigenmodel_on_relation(network, fold):
    loaded, train, test, scored = protocols.relation(network, fold)
    predicted, seconds = eigenmodel.predict(loaded, train, test)
    return {"true": test.labels[scored], "predicted": predicted[scored], "seconds": seconds}
