"""The textbook results, expected beside computed, through the public interface only."""

from bayes_est.reporting.figures import house_style
from reports.textbook import classification, estimation, learning
from reports.textbook.topic import Topic

TOPICS = (*estimation.TOPICS, *learning.TOPICS, *classification.TOPICS)


def work_out(topic) -> Topic:
    with house_style():
        return topic()
