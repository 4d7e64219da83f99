"""A seeded source of choices."""

import random


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, options, fewest, most):
        return self.sample(options, self.randint(fewest, most))

    def part_of(self, mapping, probability=0.5):
        return {key: value for key, value in mapping.items() if self.chance(probability)}
