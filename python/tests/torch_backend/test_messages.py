"""Sends and receives."""

import time
import unittest

import torch
import torch.distributed as dist
from ranks import DEVICE, on_ranks, place, same, sample

LONG = 3_000_000  # Too long to leave before its receive is posted.


class MessagesTest(unittest.TestCase):
    @on_ranks(2, 3)
    def test_a_send_holds_up_no_receive_and_no_collective(self) -> None:
        rank, size = place()
        before = (rank - 1) % size
        # Loading a kernel may wait for the GPU, so all are loaded first.
        count, room = torch.ones(1, device=DEVICE), torch.zeros(LONG, device=DEVICE)
        send = dist.isend(sample(rank, LONG), (rank + 1) % size)
        dist.all_reduce(count)
        self.assertEqual(dist.recv(room, before), before)
        send.wait()
        same(room, sample(before, LONG))
        self.assertEqual(count.item(), size)

    @on_ranks(1, 3)
    def test_a_batch_with_every_rank(self) -> None:
        rank, size = place()
        blocks = sample(1, size, size, 200000)
        room = torch.zeros(200000, size, device=DEVICE).t()
        batch = [dist.P2POp(dist.irecv, room[peer], peer) for peer in range(size)]
        batch += [dist.P2POp(dist.isend, blocks[rank, peer], peer) for peer in range(size)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        same(room, blocks[:, rank])

    @on_ranks(2)
    def test_a_batch_matches_lone_calls(self) -> None:
        rank, _ = place()
        data, room = sample(rank, LONG), torch.zeros(LONG, device=DEVICE)
        if rank == 0:
            batch = [dist.P2POp(dist.isend, data, 1), dist.P2POp(dist.irecv, room, 1)]
            dist.batch_isend_irecv(batch)[0].get_future().wait()
        else:
            dist.send(data, 0)
            dist.recv(room, 0)
        same(room, sample(1 - rank, LONG))

    @on_ranks(3)
    def test_tags_and_any_source_on_the_host(self) -> None:
        rank, size = place()
        if rank > 0:
            sends = [dist.isend(torch.full((LONG,), rank * 10 + tag), 0, tag=tag) for tag in (1, 2)]
            for send in sends:
                send.wait()
            return
        room = torch.zeros(LONG, dtype=torch.int64)
        for tag in (2, 1):
            sources = []
            for _ in range(1, size):
                sources.append(dist.recv(room, tag=tag))
                same(room, torch.full_like(room, sources[-1] * 10 + tag))
            self.assertCountEqual(sources, range(1, size))

    @on_ranks(2)
    def test_host_messages_move_while_nobody_waits(self) -> None:
        rank, _ = place()
        data = torch.full((LONG,), rank)
        work = dist.isend(data, 1) if rank == 0 else dist.irecv(data, 0)
        while not work.is_completed():
            time.sleep(0.001)
        same(work.get_future().value(), [torch.full((LONG,), 0)])

    @on_ranks(2)
    def test_a_receive_that_is_never_matched_does_not_hold_up_the_end(self) -> None:
        work = dist.irecv(torch.zeros(1), tag=5)
        dist.barrier()
        self.assertEqual(dist.group.WORLD.size(), 2)
        dist.destroy_process_group()
        with self.assertRaisesRegex(dist.DistBackendError, "aborted"):
            work.wait()
