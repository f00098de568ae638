"""A term for memberships, which an item can have many of: committees, clubs, papers written.

model = sca.SCA(terms=[sca.terms.Closure(), SharedGroups(memberships)])
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

import sca_bayes as sca


class SharedGroups(sca.terms.Term):
    """From a table of (id, group) rows, counts the groups that hold both items; small ones count more."""

    def __init__(self, memberships: pd.DataFrame) -> None:
        ids, groups = (column for _, column in memberships.drop_duplicates().items())
        (rows, self._ids), columns = pd.factorize(ids), pd.factorize(groups)[0]
        # An id that is in no group finds row -1, so the last row is left empty.
        shape = len(self._ids) + 1, columns.max() + 1
        self._members = sp.csr_array((np.ones(len(rows)), (rows, columns)), shape)

    def columns(self, pairs: sca.terms.Pairs) -> dict[str, np.ndarray]:
        source, target = (self._members[self._ids.get_indexer(ids)] for ids in pairs.ids())
        return {"shared groups": source.multiply(target) @ (1 / np.log1p(self._members.sum(axis=0)))}
