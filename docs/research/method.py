"""The default policy of the agent in plain NumPy, in the order and the symbols of method.md.

It forms d × d matrices and starts every solve afresh, so it is slow. The product does not use it. The tests
hold each compiled kernel to the function here that says what it computes, and play `PlainPolicy` beside the
real one. Run this file to watch it learn.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.linalg import cholesky, eigh, inv, qr

FREEDOM = 12  # ν
SHIFTS = np.array([0.4, 1.2, 3.0, -0.4, -1.2, -3.0])  # δ
HAZARD = 0.002  # h


# A task


@dataclass
class Prior:
    """θ ~ N(μ, Σ), with Σ = LLᵀ + diag(ψ)."""

    mu: np.ndarray
    L: np.ndarray
    psi: np.ndarray

    @property
    def Sigma(self):
        return self.L @ self.L.T + np.diag(self.psi)


def whiten(prior, X, y, sigma):
    """The triangular W with WᵀW = K⁻¹, and the innovations e = W(y − Xμ)."""
    K = X @ prior.Sigma @ X.T + sigma**2 * np.eye(len(y))
    W = inv(cholesky(K))
    return W, W @ (y - X @ prior.mu)


def posterior_mean(prior, X, y, sigma):
    W, e = whiten(prior, X, y, sigma)
    return prior.mu + prior.Sigma @ X.T @ W.T @ e


def compress(X, y):
    """As many rows as X has columns, which give the same posterior under every prior."""
    Q, R = qr(X)
    return R, Q.T @ y


# Choosing


def exploration(t, H, on_ellipsoid):
    """The spread s and the bonus b in round t, if tasks last H rounds."""
    left = max(H - t, t / 4, 1)  # ℓ
    a = left / (left + t)
    if on_ellipsoid:
        return 1.1 * a, 0.0
    return 0.7 * max(left - 40, 0) / (left + 100), 1.2 * a * max(1 - t / 128, 0)


def draw(prior, X, y, sigma, s, normals):
    """θ̃ by Matheron's rule: the posterior mean, had the prior's mean and the rewards been jittered.

    `normals` has a standard normal number for each feature, each column of L and each reward.
    """
    own, w, eta = np.split(s * normals, np.cumsum(prior.L.shape))
    jittered = Prior(prior.mu + prior.L @ w + np.sqrt(prior.psi) * own, prior.L, prior.psi)
    return posterior_mean(jittered, X, y - sigma * eta, sigma)


def subspace_deviation(prior, X, y, sigma, candidates):
    """The posterior standard deviation of xᵀLw for each candidate x, where θ = μ + Lw + the rest."""
    G = whiten(prior, X, y, sigma)[0] @ X @ prior.L
    covariance = np.eye(prior.L.shape[1]) - G.T @ G
    loadings = candidates @ prior.L
    return np.sqrt(np.sum(loadings @ covariance * loadings, axis=1))


# Learning the representation


def statistics(prior, X, y, sigma):
    """A task's gradient g in μ, its information A, and its score S, which is twice the gradient in Σ.

    S is ggᵀ − A, less the part of each squared innovation that is only noise. That part has mean zero, and
    with heavy tails it would pose as structure.
    """
    W, e = whiten(prior, X, y, sigma)
    Z = W @ X
    g, A = Z.T @ e, Z.T @ Z
    noise_share = sigma**2 * np.diag(W) ** 2
    return g, A, np.outer(g, g) - A - Z.T * (noise_share * (e**2 - 1)) @ Z


def fisher_step(prior, batch):
    """The mean of m tasks, their covariance T, and the noise N in one task's view of its θ."""
    m, (g, J, S) = len(batch), map(sum, zip(*batch, strict=True))
    step = inv(J) @ g
    T = prior.Sigma + m * inv(J) @ S @ inv(J) - np.outer(step, step)
    return prior.mu + step, T, m * inv(J) - prior.Sigma


def noise_edge(d, m):
    """How far above 1 the top eigenvalue of m samples of a unit covariance lies (Marchenko and Pastur)."""
    return (1 + np.sqrt(d / m)) ** 2 - 1


def shrink(excess, d, m):
    """The size of a spike that shows as the eigenvalue 1 + excess, and its vector's cos² to the truth."""
    gamma = d / m
    spike = (excess - gamma + np.sqrt((excess - gamma) ** 2 - 4 * gamma)) / 2
    return spike, (1 - gamma / spike**2) / (1 + gamma / spike)


def factorise(mu, T, N, m):
    """A prior from T: the directions that stand out against N, and the same variance in all the others."""
    d = len(mu)
    sizes, axes = eigh(N)
    root = axes * np.sqrt(np.maximum(sizes, 0.08 * np.median(np.abs(sizes))))
    excess, directions = eigh(inv(root) @ T @ inv(root).T)
    spikes = excess > noise_edge(d, m)
    spike, overlap = shrink(excess[spikes], d, m)
    L = root @ directions[:, spikes] * np.sqrt(spike * overlap)
    return Prior(mu, L, np.full(d, max(np.trace(T - L @ L.T), 0.01 * np.trace(T)) / d))


# Task switches


def cusum(S, z, drifts=SHIFTS**2 / 2):
    """One step of the six tests. `drifts` is log E[exp δz], and the default is that of Gaussian noise."""
    return np.maximum(0, S + SHIFTS * np.clip(z, -4, 4) - drifts)


# Representation switches


def log_likelihood(prior, X, y, sigma):
    """Of Student's t with the scale matrix K, up to a constant that no prior changes."""
    W, e = whiten(prior, X, y, sigma)
    return np.log(np.diag(W)).sum() - (FREEDOM + len(y)) / 2 * np.log1p(e @ e / FREEDOM)


def responsibilities(pi, log_odds, likelihoods):
    """p(c | task), where a new task follows c with a chance in proportion to π + exp λ."""
    joint = np.log(pi + np.exp(log_odds)) + likelihoods
    return np.exp(joint - np.logaddexp.reduce(joint))


def next_log_odds(pi, log_odds, likelihoods):
    """λ after one more task."""
    return np.maximum(log_odds + likelihoods - np.logaddexp.reduce(np.log(pi) + likelihoods), np.log(HAZARD))


# All together


@dataclass
class PlainPolicy:
    """One representation, for tasks that come one at a time, with σ and the horizon H given.

    The real policy also finds those two, carries T and N from batch to batch instead of reading every task
    again, and keeps a mixture.
    """

    d: int
    sigma: float
    H: int
    rng: np.random.Generator
    past: list = field(default_factory=list)

    def __post_init__(self):
        self.prior = Prior(np.zeros(self.d), np.zeros((self.d, 0)), np.full(self.d, 1 / self.d))
        self.begin()

    def begin(self):
        self.X, self.y, self.S = np.zeros((0, self.d)), np.zeros(0), np.zeros(len(SHIFTS))

    def choose(self, candidates):
        task, (s, b) = (self.prior, self.X, self.y, self.sigma), exploration(len(self.y), self.H, False)
        theta = draw(*task, s, self.rng.standard_normal(sum(self.prior.L.shape) + len(self.y)))
        return np.argmax(candidates @ theta + b * subspace_deviation(*task, candidates))

    def observe(self, x, reward):
        self.X, self.y = np.vstack([self.X, x]), np.append(self.y, reward)
        self.S = cusum(self.S, whiten(self.prior, self.X, self.y, self.sigma)[1][-1])
        if self.S.max() > 11:
            self.begin()

    def end_task(self):
        self.past.append((self.X, self.y))
        self.begin()
        if len(self.past) % 25 == 0:
            batch = [statistics(self.prior, X, y, self.sigma) for X, y in self.past]
            self.prior = factorise(*fisher_step(self.prior, batch), len(batch))


if __name__ == "__main__":
    from streamrep.adapters.synthetic import Scenario

    policy, regret = PlainPolicy(20, 0.3, 30, np.random.default_rng(0)), 0.0
    for visit in Scenario(dim=20, ranks=(3,), tasks=600, rounds=30, noise=0.3, candidates=100).stream(0):
        for candidates, noise in zip(visit.candidates, visit.noise, strict=True):
            choice, means = policy.choose(candidates), candidates @ visit.theta
            policy.observe(candidates[choice], means[choice] + noise)
            regret += means.max() - means[choice]
        policy.end_task()
        if len(policy.past) % 100 == 0:
            print(f"{len(policy.past)} tasks: rank {policy.prior.L.shape[1]}, regret {regret / 100:.1f}")
            regret = 0.0
