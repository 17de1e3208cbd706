"""dm_env environments with the habits of real ones. Workers import this: no torch."""

import dm_env
import numpy as np
from dm_env import specs


class Echo(dm_env.Environment):
    """Observes its last action, in any structure."""

    def __init__(self, spec, first):
        self.spec, self.first = spec, first

    def observation_spec(self):
        return self.spec

    def action_spec(self):
        return self.spec

    def reset(self):
        return dm_env.restart(self.first)

    def step(self, action):
        self.received = action
        return dm_env.transition(1.0, action)


class Counter(dm_env.Environment):
    """Counts to 3 in one array, which it reuses and shows flipped."""

    def __init__(self, discount=0.0, reward=1.0, with_info=False):
        self.discount, self.reward, self.with_info = discount, reward, with_info
        self.array = np.zeros(2)
        self.closed = False

    def observation_spec(self):
        return specs.Array((2,), float)

    def action_spec(self):
        return specs.DiscreteArray(3)

    def reset(self):
        self.array[:] = 0
        timestep = dm_env.restart(self.array[::-1])
        return (timestep, {}) if self.with_info else timestep

    def step(self, action):
        self.array[:] = self.array[0] + 1, action
        if self.array[0] < 3:
            return dm_env.transition(self.reward, self.array[::-1])
        return dm_env.TimeStep(dm_env.StepType.LAST, self.reward, self.discount, self.array[::-1])

    def close(self):
        self.closed = True


class Noisy(Counter):
    """Starts with a random number. Its subclasses offer ways to seed that."""

    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng()

    def reset(self):
        timestep = super().reset()
        self.array[1] = self.generator.random()
        return timestep


class SeededByMethod(Noisy):
    def seed(self, seed):
        self.generator = np.random.default_rng(seed)


class SeededAtReset(Noisy):
    def reset(self, seed=None):
        if seed is not None:
            self.generator = np.random.default_rng(seed)
        return super().reset()


class SeededWhenBuilt(Noisy):
    def __init__(self, seed=None):
        super().__init__()
        self.generator = np.random.default_rng(seed)
