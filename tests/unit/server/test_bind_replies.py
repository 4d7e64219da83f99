"""Replies to binds are paced, and never for long."""

import asyncio

from extender.server import bind_replies
from extender.server.bind_replies import BindReplies


async def ending(replies, count):
    for _ in range(count):
        replies.bind_began()
    tasks = [asyncio.create_task(replies.before_a_bind_reply()) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


def test_binds_that_end_together_are_answered_one_for_each_filter_reply(monkeypatch):
    monkeypatch.setattr(bind_replies, "_MAX_WAIT_SECONDS", 60)

    async def answered():
        tasks, counts = await ending(replies := BindReplies(), 3), []
        for _ in tasks:
            counts.append(sum(each.done() for each in tasks))
            await replies.before_a_filter_reply()
        return counts

    assert asyncio.run(answered()) == [1, 2, 3]


def test_the_last_binds_of_a_burst_are_answered_too():
    async def unanswered():
        return (await asyncio.wait(await ending(BindReplies(), 3), timeout=30))[1]

    assert not asyncio.run(unanswered())
