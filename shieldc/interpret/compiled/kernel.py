"""The machine's instructions, and the kernel that runs them in a breadth-first search.

A **state** is a key. A **variant** is one way for the simulator to stand in a state: the address of
its frame's code, and the words for that code's inputs. The kernel takes variants from a queue, runs
each action down every side of every draw, and writes the outcomes as a sorted row. A further
variant of a state must give the same rows as the first.

It can stop before any instruction and go on later, since all that it knows is in its arrays.
"""

from enum import IntEnum

from shieldc.interpret.compiled.words import LARGEST
from shieldc.interpret.splitting import LEAST
from shieldc.kernels import INDEX
from shieldc_runtime.core.records import Floats, Ints

# Each is followed by its operands. Those in capitals are given as such, and the rest are registers.
(
    HOLE,  # no code has been written here yet
    ADD,  # result, first, second; and so on up to `LOOK_UP`
    SUBTRACT,
    MULTIPLY,
    MINIMUM,
    MAXIMUM,
    LESS,
    LESS_EQUAL,
    EQUAL,
    NOT_EQUAL,
    FLOOR_DIVIDE,
    REMAINDER,
    LOOK_UP,  # result, the address of a table in `answers`, an index
    SELECT,  # result, test, if true, if false
    BRANCH,  # test, ADDRESS if false, ADDRESS if true; either may be 0, for none yet
    GO,  # address
    ASK,  # first result, COUNT of results, COUNT of words, the question's words
    ARRIVE,  # TAG, LABELS, ARRIVES, COUNT of the key's words, of the variant's; those words; STATE
    BACK,  # to the next side of the last draw
    NEXT,  # variant in the queue
    BEGIN,  # the rows of a state
    ENTER,  # ADDRESS of an action's code, which goes `BACK` here in the end
    END_ROW,  # ACTION
    JUMP,  # ADDRESS
) = range(24)

STATE = 0  # the register that `ARRIVE` leaves the state's number in
FIRST_INPUT = 1  # the register of a variant's first word

# The positions in `counters`.
(
    ADDRESS,
    DEPTH,  # of the stack of draws
    FUEL,  # how many more instructions may run, but for arithmetic
    VARIANT,  # the position in `queue` of the one being run
    NEXT_VARIANT,
    QUEUE_END,
    RECORD,  # the last one found
    RECORDS_END,
    N_RECORDS,
    N_STATES,
    N_ROWS,  # states that have rows
    N_OUTCOMES,
    ROW_START,
    REPEATED,  # 0, or 1 + the number of the rows that those being written must equal
    N_FURTHER,  # variants, beyond the first of each state
    NEXT_LOOK,  # the count of those at which to stop
    N_COUNTERS,
) = range(17)

# A record is the words of a question, a key or a variant. These lie before it, counting back.
VALUE, LABELS, FIRST_VARIANT, ROWS = 1, 2, 3, 4  # Each is 0 until it is set.
ROOM = 1024  # that one instruction may need in an array

MAX_TAGS = 1 << 16
_FACTOR = 0x2545F4914F6CDD1D


class Arrives(IntEnum):
    """What follows an outcome."""

    AT_AN_END = 0
    LIVE = 1
    CUT_SHORT = 2  # It is followed only if it is the first of its state.


class Stopped(IntEnum):
    """Why the kernel has returned."""

    DONE = 0
    AT_A_HOLE = 1
    AT_A_BRANCH = 2  # whose side has no code
    ASKING = 3
    FULL = 4
    OUT_OF_FUEL = 5
    FURTHER_VARIANT = 6
    OUT_OF_RANGE = 7
    OTHER_LABELS = 8
    OTHER_ROW = 9


def search(
    code: Ints,
    registers: Ints,
    answers: Ints,
    weights: Floats,
    stack: Ints,
    chances: Floats,
    slots: Ints,
    records: Ints,
    queue: Ints,
    states: Ints,
    expanded: Ints,
    offsets: Ints,
    targets: Ints,
    probabilities: Floats,
    tags: Ints,
    counters: Ints,
    n_actions: int,
) -> Stopped:
    """Run until there is a reason to stop.

    `slots` is a hash table of records, each with its hash in the upper half. An answer is a count
    of sides, and then for each its position in `weights` and its results. `stack` has, for each
    open draw, the address of its `ASK`, its next side and the end of its sides.

    Invariant: each state with rows has the outcomes of its first variant, and of any run since.
    Cost: linear in the instructions on all paths of all variants.
    """

    def compute(address: int) -> int:
        """Run arithmetic and branches, up to any other instruction, or one that fails."""
        while True:
            address &= INDEX
            operation = code[address]
            if operation == BRANCH:
                # With an `if` for each side, the processor can run ahead of the test.
                if registers[code[address + 1] & INDEX]:
                    if not code[address + 3]:
                        return address
                    address = code[address + 3]
                elif code[address + 2]:
                    address = code[address + 2]
                else:
                    return address
                continue
            if not ADD <= operation <= SELECT:
                return address
            x, y = registers[code[address + 2] & INDEX], registers[code[address + 3] & INDEX]
            if operation == SELECT:
                otherwise = registers[code[address + 4] & INDEX]
                registers[code[address + 1] & INDEX] = y if x else otherwise
                address += 5
                continue
            if operation == LOOK_UP:
                result = answers[(x + y) & INDEX]
            elif operation == MINIMUM:
                result = min(x, y)
            elif operation == MAXIMUM:
                result = max(x, y)
            elif operation == LESS:
                result = int(x < y)
            elif operation == LESS_EQUAL:
                result = int(x <= y)
            elif operation == EQUAL:
                result = int(x == y)
            elif operation == NOT_EQUAL:
                result = int(x != y)
            else:
                if operation == ADD:
                    result = x + y
                elif operation == SUBTRACT:
                    result = x - y
                elif operation == MULTIPLY:
                    result = x * y
                elif y == 0:
                    return address
                else:
                    result = x // y if operation == FLOOR_DIVIDE else x % y
                if abs(result) > LARGEST:
                    return address
            registers[code[address + 1] & INDEX] = result
            address += 4

    def record_of(first: int, count: int) -> int:
        """Find the record of the words in these operands, or make it."""
        hashed = 0
        for operand in range(first, first + count):
            hashed = (hashed + registers[code[operand & INDEX] & INDEX]) * _FACTOR
        hashed = hashed >> 32 & INDEX  # These bits are the same whether or not the product wraps.
        slot = hashed & (len(slots) - 1)
        while slots[slot]:
            if slots[slot] >> 32 == hashed:
                record, same = slots[slot] & INDEX, 0
                while same < count and (
                    records[(record + same) & INDEX]
                    == registers[code[(first + same) & INDEX] & INDEX]
                ):
                    same += 1
                if same == count:
                    return int(record)
            slot = (slot + 1) & (len(slots) - 1)
        record = counters[RECORDS_END] + ROWS
        for word in range(count):
            records[record + word] = registers[code[first + word]]
        slots[slot] = hashed << 32 | record
        counters[RECORDS_END] = record + count
        counters[N_RECORDS] = counters[N_RECORDS] + 1
        return int(record)

    def is_full() -> bool:
        return bool(
            2 * counters[N_RECORDS] + 4 > len(slots)
            or counters[RECORDS_END] + ROOM > len(records)
            or counters[QUEUE_END] + ROOM > len(queue)
            or counters[N_STATES] + 1 > len(states)
        )

    def sort_and_merge(start: int, end: int) -> int:
        """Shell's sort, by target and tag. Return the row's new end."""
        gap = 1
        while 9 * gap < end - start:
            gap = 3 * gap + 1
        while gap:
            for each in range(start + gap, end):
                to = each & INDEX
                target, tag, chance = targets[to], tags[to], probabilities[to]
                while to - gap >= start:
                    before = (to - gap) & INDEX
                    if targets[before] * MAX_TAGS + tags[before] <= target * MAX_TAGS + tag:
                        break
                    targets[to], tags[to] = targets[before], tags[before]
                    probabilities[to], to = probabilities[before], before
                targets[to], tags[to], probabilities[to] = target, tag, chance
            gap //= 3
        last = start & INDEX
        for each in range(start + 1, end):
            at = each & INDEX
            is_same = (targets[at] == targets[last]) & (tags[at] == tags[last])
            chance = probabilities[at] + is_same * probabilities[last]
            last = (last + 1 - is_same) & INDEX
            targets[last], tags[last], probabilities[last] = targets[at], tags[at], chance
        return min(last + 1, end)

    pc, depth, fuel, size = counters[ADDRESS], counters[DEPTH], counters[FUEL], counters[N_OUTCOMES]
    stopped = Stopped.FULL
    has_room = not is_full()
    while has_room:
        pc = compute(pc) & INDEX
        operation = code[pc]
        fuel -= 1
        if ADD <= operation <= BRANCH:
            stopped = Stopped.AT_A_BRANCH if operation == BRANCH else Stopped.OUT_OF_RANGE
            break
        if operation == ARRIVE:
            if size == len(targets):
                break
            arrives, n_key, n_variant = code[pc + 3], code[pc + 4], code[pc + 5]
            record, variant = record_of(pc + 6, n_key) & INDEX, pc + 6 + n_key
            if not records[record - VALUE]:
                states[counters[N_STATES]] = record
                counters[N_STATES] += 1
                records[record - VALUE], records[record - LABELS] = counters[N_STATES], code[pc + 2]
                has_room = not is_full()
            elif records[record - LABELS] != code[pc + 2]:
                counters[RECORD], stopped = record, Stopped.OTHER_LABELS
                break
            registers[STATE] = targets[size & INDEX] = records[record - VALUE] - 1
            tags[size & INDEX], probabilities[size & INDEX] = code[pc + 1], chances[depth & INDEX]
            size += 1
            first = records[record - FIRST_VARIANT]
            is_new = not first and arrives != Arrives.AT_AN_END.value
            if first and arrives == Arrives.LIVE.value:
                same = 0
                while same < n_variant and (
                    queue[(first + 1 + same) & INDEX]
                    == registers[code[(variant + same) & INDEX] & INDEX]
                ):
                    same += 1
                if same < n_variant:
                    further = record_of(variant, n_variant + 1)
                    is_new, records[further - VALUE] = not records[further - VALUE], 1
            pc = variant + n_variant + 1
            if is_new:
                end = counters[QUEUE_END]
                queue[end], counters[QUEUE_END] = record, end + 1 + n_variant
                for word in range(n_variant):
                    queue[end + 1 + word] = registers[code[variant + word]]
                has_room = not is_full()
                if not first:
                    records[record - FIRST_VARIANT] = end
                    continue
                counters[N_FURTHER] += 1
                if counters[N_FURTHER] >= counters[NEXT_LOOK]:
                    counters[RECORD], stopped = end, Stopped.FURTHER_VARIANT
                    break
        elif operation == ASK or operation == BACK:  # noqa: SIM109
            if operation == ASK:
                record = record_of(pc + 4, code[pc + 3]) & INDEX
                answer = records[record - VALUE] & INDEX
                if not answer:
                    counters[RECORD], stopped = record, Stopped.ASKING
                    break
                depth += 1
                top = (3 * depth) & INDEX
                stack[top], stack[top + 1] = pc, answer + 1
                stack[top + 2] = answer + 1 + answers[answer] * (code[pc + 2] + 1)
            top = (3 * depth) & INDEX
            while depth and stack[top + 1] == stack[top + 2]:
                depth -= 1
                top = (3 * depth) & INDEX
            pc = stack[top] & INDEX
            if depth:
                side, count = stack[top + 1] & INDEX, code[pc + 2]
                chance = chances[(depth - 1) & INDEX] * weights[answers[side] & INDEX]
                chances[depth & INDEX] = max(chance, LEAST)
                for word in range(count):
                    registers[(code[pc + 1] + word) & INDEX] = answers[(side + 1 + word) & INDEX]
                stack[top + 1] = side + 1 + count
                pc += 4 + code[pc + 3]
            if fuel < 0:
                stopped = Stopped.OUT_OF_FUEL
                break
        elif operation == GO:
            pc = registers[code[pc + 1] & INDEX]
        elif operation == ENTER:
            if not code[pc + 1]:
                stopped = Stopped.AT_A_BRANCH
                break
            stack[0], counters[ROW_START], pc = pc + 2, size, code[pc + 1]
        elif operation == END_ROW:
            start = counters[ROW_START]
            size = sort_and_merge(start, size)
            if not counters[REPEATED]:
                offsets[(counters[N_ROWS] - 1) * n_actions + code[pc + 1] + 1] = size
            else:
                row = (counters[REPEATED] - 1) * n_actions + code[pc + 1]
                is_same = offsets[row + 1] - offsets[row] == size - start
                for new in range(start, size if is_same else start):
                    old = offsets[row] + new - start
                    error = abs(probabilities[old] - probabilities[new])
                    is_same &= targets[old] == targets[new] and tags[old] == tags[new]
                    is_same &= error <= max(1e-9 * probabilities[old], 1e-15)
                if not is_same:
                    stopped = Stopped.OTHER_ROW
                    break
                size = start
            pc += 2
        elif operation == BEGIN:
            if counters[N_ROWS] == len(expanded) or (counters[N_ROWS] + 1) * n_actions >= len(
                offsets
            ):
                break
            record = queue[counters[VARIANT]]
            counters[REPEATED] = records[record - ROWS]
            if not counters[REPEATED]:
                expanded[counters[N_ROWS]] = records[record - VALUE] - 1
                counters[N_ROWS] += 1
                records[record - ROWS] = counters[N_ROWS]
            pc += 1
        elif operation == NEXT:
            variant = counters[NEXT_VARIANT]
            if variant == counters[QUEUE_END] or fuel < 0:
                stopped = Stopped.OUT_OF_FUEL if fuel < 0 else Stopped.DONE
                break
            pc = queue[variant + 1]
            count = code[pc - 1]  # A frame's code comes after the count of its inputs.
            for word in range(count):
                registers[FIRST_INPUT + word] = queue[variant + 2 + word]
            counters[VARIANT], counters[NEXT_VARIANT] = variant, variant + 2 + count
        elif operation == JUMP:
            pc = code[pc + 1]
        else:
            stopped = Stopped.AT_A_HOLE
            break
    counters[ADDRESS], counters[DEPTH], counters[FUEL], counters[N_OUTCOMES] = pc, depth, fuel, size
    return stopped


def rehash(old: Ints, new: Ints) -> None:
    """Move the entries of a hash table into a larger one."""
    for entry in old:
        if entry:
            slot = entry >> 32 & (len(new) - 1)
            while new[slot]:
                slot = (slot + 1) & (len(new) - 1)
            new[slot] = entry
