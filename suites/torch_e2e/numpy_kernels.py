"""Scientific kernels in plain NumPy, traced by Dynamo. The reference is NumPy itself."""

import numpy as np

from harness.cases.torch import case


def normal(*shapes, dtype=np.float32):
    return lambda: tuple(np.random.standard_normal(shape).astype(dtype) for shape in shapes)


@case(inputs=normal((12, 14)))
def jacobi_stencil(grid):
    for _ in range(3):
        grid[1:-1, 1:-1] = 0.25 * (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:])
    return np.abs(grid).max()


@case(inputs=normal((6, 7, 8), dtype=np.float64))
def heat_equation_3d(u):
    laplacian = sum(np.roll(u, 1, axis) + np.roll(u, -1, axis) for axis in range(3)) - 6 * u
    return u + 0.1 * laplacian


@case(inputs=normal((20, 5), dtype=np.float64))
def covariance(samples):
    centred = samples - samples.mean(axis=0)
    return centred.T @ centred / (samples.shape[0] - 1)


@case(inputs=normal((20, 5)))
def correlation(samples):
    scores = (samples - samples.mean(axis=0)) / samples.std(axis=0)
    return np.einsum("ni,nj->ij", scores, scores) / samples.shape[0]


@case(inputs=normal((9, 3), (9,)))
def n_body_accelerations(positions, masses):
    offsets = positions[np.newaxis] - positions[:, np.newaxis]
    softened = np.sum(offsets**2, axis=-1) + 0.1
    return np.sum(offsets * (np.abs(masses) * softened**-1.5)[..., np.newaxis], axis=1)


@case(inputs=normal((30, 2), (4, 2)))
def k_means_step(points, centres):
    nearest = np.argmin(np.linalg.norm(points[:, None] - centres[None], axis=-1), axis=1)
    members = (nearest[:, None] == np.arange(4)).astype(np.float32)
    return nearest, members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]


@case(inputs=normal((8, 8), (8,), dtype=np.float64))
def conjugate_gradient(root, b):
    matrix = root @ root.T + 8 * np.eye(8)
    x, residual, direction = np.zeros_like(b), b, b
    for _ in range(3):
        energy, image = np.dot(residual, residual), matrix @ direction
        step = energy / np.dot(direction, image)
        x, residual = x + step * direction, residual - step * image
        direction = residual + np.dot(residual, residual) / energy * direction
    return x


@case(inputs=normal((7, 7)))
def floyd_warshall(weights):
    distances = np.abs(weights)
    for via in range(7):
        distances = np.minimum(distances, distances[:, via, None] + distances[None, via, :])
    return distances


@case(inputs=normal((6, 8), (6, 8)))
def mandelbrot(real, imaginary):
    x, y, steps = np.zeros_like(real), np.zeros_like(real), np.zeros(real.shape, np.int64)
    for _ in range(6):
        inside = x * x + y * y < 4
        x, y = np.where(inside, x * x - y * y + real, x), np.where(inside, 2 * x * y + imaginary, y)
        steps = steps + inside
    return steps


@case(inputs=normal((32,), dtype=np.float64))
def spectral_derivative(signal):
    return np.fft.irfft(1j * np.arange(17) * np.fft.rfft(signal), 32)


@case(inputs=normal((16, 10)))
def monte_carlo_option_price(shocks):
    paths = 100 * np.exp(np.cumsum(0.001 + 0.05 * shocks, axis=1))
    return np.maximum(paths.mean(axis=1) - 100, 0).mean(), np.sort(paths[:, -1])
