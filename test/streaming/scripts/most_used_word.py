from mrjob.job import MRJob
from mrjob.step import MRStep


class MostUsedWords(MRJob):
    SORT_VALUES = True

    def steps(self):
        return [
            MRStep(mapper=self.words, combiner=self.add, reducer=self.by_length),
            MRStep(reducer=self.most_used),
        ]

    def words(self, _, line):
        self.increment_counter("Text", "Lines")
        for word in line.split():
            yield word, 1

    def add(self, word, counts):
        yield word, sum(counts)

    def by_length(self, word, counts):
        yield len(word), "%06d %s" % (sum(counts), word)

    def most_used(self, length, counted):
        # Right only if the values arrive sorted.
        yield length, list(counted)[-1]


if __name__ == "__main__":
    MostUsedWords.run()
