"""COF, INFLO, ODIN and ABOD, one row at a time from their definitions, sharing no code with gpudm."""

import numpy as np

from tests.support import oracles


def chaining_distance(start, members, p=2):
    points = np.vstack([start, members])
    matrix, k = oracles.distances(points, points, p), len(members)
    chain, waiting, edges = [0], list(range(1, k + 1)), []
    while waiting:
        gaps = matrix[np.ix_(chain, waiting)].min(axis=0)
        chain.append(waiting.pop(gaps.argmin()))
        edges.append(gaps.min())
    return np.average(edges, weights=np.arange(k, 0, -1))


def angle_variance(start, members, weighted):
    """In extended precision; None without a pair."""
    vectors = np.asarray(members, np.longdouble) - np.asarray(start, np.longdouble)
    vectors = vectors[vectors.any(axis=1)]
    if len(vectors) < 2:
        return None
    a, b = (vectors[side] for side in np.triu_indices(len(vectors), 1))
    squares = (a * a).sum(axis=1) * (b * b).sum(axis=1)
    values, weights = (a * b).sum(axis=1) / squares, 1 / np.sqrt(squares) if weighted else None
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))


class BruteScores:
    """Each method returns the scores of the training rows, then of the new rows."""

    def __init__(self, table, new, k, duplicates="weigh", p=2):
        table = np.asarray(table, np.float64)
        _, first, inverse, copies = np.unique(table, True, True, True, axis=0)
        order = np.argsort(first)
        self.nodes, self.node_of_row = table[first[order]], np.argsort(order)[inverse]
        self.copies = copies[order] if duplicates == "weigh" else np.ones_like(copies)
        self.k, self.p, n = k, p, len(first)
        self.points = np.vstack([self.nodes, new])
        matrix = oracles.distances(self.points, self.nodes, p)
        np.fill_diagonal(matrix, np.inf)
        distances, self.lists = oracles.nearest(matrix, k)
        self.radii = distances[:, -1]
        self.reverse = [np.flatnonzero((self.lists[:n] == node).any(axis=1)) for node in range(n)]
        self.reverse += [np.flatnonzero(row < self.radii[:n]) for row in matrix[n:]]

    def _rows(self, point, nodes):
        """The nodes once for each copy, and a training row's own other copies."""
        own = [point] * (self.copies[point] - 1) if point < len(self.nodes) else []
        return np.concatenate([np.repeat(nodes, self.copies[nodes]), own]).astype(int)

    def _each(self, score):
        scores = np.array([score(point) for point in range(len(self.points))], float)
        return scores[self.node_of_row], scores[len(self.nodes) :]

    def cof(self):
        chains = np.array(
            [
                chaining_distance(x, self.nodes[near], self.p)
                for x, near in zip(self.points, self.lists, strict=True)
            ]
        )
        return self._each(lambda i: chains[i] / chains[self._rows(i, self.lists[i])].mean())

    def inflo(self):
        def score(i):
            return (
                np.mean(1 / self.radii[self._rows(i, np.union1d(self.lists[i], self.reverse[i]))])
                * self.radii[i]
            )

        return self._each(score)

    def odin(self):
        return self._each(lambda i: -len(self._rows(i, self.reverse[i])) / self.k)

    def abod(self, method="fast", weighted=True):
        def score(i):
            members = self.lists[i] if method == "fast" else np.arange(len(self.nodes))
            return -angle_variance(self.points[i], self.nodes[self._rows(i, members)], weighted)

        return self._each(score)
