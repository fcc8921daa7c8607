// Lays a graph out in rows, top to bottom. A result that skips rows runs down one straight lane, which all its
// readers share, so no edge passes under a node and a widely read tensor is still one line.
//
// A slot is one place in a row: a node, or a piece of a lane.

const NODE_WIDTH = 232;
const NODE_HEIGHT = 46;
const ROW_PITCH = NODE_HEIGHT + 32;
const LANE_WIDTH = 2;
const SLOT_GAP = 16;
const MARGIN = 28;

/** Each node goes below all that it reads, and one that reads nothing just above its first reader. */
function assignRows(reads) {
  const rows = [];
  for (const sources of reads) rows.push(most(sources, (source) => rows[source] + 1));
  const firstUse = reads.map(() => Infinity);
  reads.forEach((sources, node) => {
    for (const source of sources) firstUse[source] = Math.min(firstUse[source], rows[node]);
  });
  return rows.map((row, node) => (row === 0 && firstUse[node] < Infinity ? firstUse[node] - 1 : row));
}

/** Returns the slots by row, and for each node its trail: its own slot, then those of its lane. */
function makeSlots(reads, rowOf) {
  const rows = Array.from({ length: most(rowOf, (row) => row + 1) }, () => []);
  const addSlot = (row, isLane) => {
    const width = isLane ? LANE_WIDTH : NODE_WIDTH;
    const slot = { row, isLane, width, position: rows[row].length, above: [], below: [] };
    rows[row].push(slot);
    return slot;
  };
  const link = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const trails = rowOf.map((row) => [addSlot(row, false)]);
  reads.forEach((sources, node) => {
    for (const source of sources) {
      const trail = trails[source];
      while (trail.at(-1).row < rowOf[node] - 1) {
        const piece = addSlot(trail.at(-1).row + 1, true);
        link(trail.at(-1), piece);
        trail.push(piece);
      }
      link(trail[rowOf[node] - 1 - rowOf[source]], trails[node][0]);
    }
  });
  return { rows, trails };
}

/** Reduces crossings: sorts each row by the mean position of its neighbours, downwards and upwards in turn. */
function orderRows(rows) {
  const sweep = (sequence, side) => {
    for (const row of sequence) {
      const linked = row.filter((slot) => slot[side].length > 0);
      for (const slot of linked) {
        // A lane follows itself, not the readers that branch off it.
        const onward = slot.isLane && slot[side].find((other) => other.isLane);
        slot.key = onward ? onward.position : sum(slot[side], (other) => other.position) / slot[side].length;
      }
      const places = linked.map((slot) => slot.position);
      linked.sort((a, b) => a.key - b.key);
      linked.forEach((slot, index) => {
        slot.position = places[index];
        row[slot.position] = slot;
      });
    }
  };
  for (let round = 0; round < 2; ++round) {
    sweep(rows, "above");
    sweep([...rows].reverse(), "below");
  }
  sweep(rows, "above");
}

/** Gives each slot the length of the longest chain of nodes that starts with it. */
function measureDepths(rows) {
  for (const row of [...rows].reverse()) {
    for (const slot of row) slot.depth = most(slot.below, (lower) => lower.depth) + (slot.isLane ? 0 : 1);
  }
}

/** Whether a vertical edge from `upper` to `lower` would cross one that `row` has already. */
function crossesColumn(row, upper, lower) {
  return [-1, 1].some((step) => {
    let index = lower.position + step;
    while (row[index] && !row[index].under) index += step;
    return row[index] && (row[index].under.position - upper.position) * step <= 0;
  });
}

/** Chooses the edges that will be vertical: lanes first, then the longest chains. Returns the columns. */
function formColumns(rows) {
  const columns = [];
  for (const row of rows) {
    const edges = row.flatMap((lower) => lower.above.map((upper) => ({ upper, lower })));
    const isWithinLane = ({ upper, lower }) => upper.isLane && lower.isLane;
    const candidates = edges.filter(({ upper, lower }) => upper.isLane === lower.isLane);
    candidates.sort(
      (a, b) =>
        isWithinLane(b) - isWithinLane(a) ||
        b.lower.depth - a.lower.depth ||
        b.upper.column.slots.length - a.upper.column.slots.length,
    );
    for (const { upper, lower } of candidates) {
      if (lower.under || upper.column.slots.at(-1) !== upper || crossesColumn(row, upper, lower)) continue;
      lower.under = upper;
      lower.column = upper.column;
      lower.column.slots.push(lower);
    }
    for (const slot of row.filter((slot) => !slot.column)) {
      slot.column = { slots: [slot], width: slot.width, x: 0, left: new Set(), right: new Set() };
      columns.push(slot.column);
    }
    for (let i = 1; i < row.length; ++i) {
      row[i].column.left.add(row[i - 1].column);
      row[i - 1].column.right.add(row[i].column);
    }
  }
  return columns;
}

/** Packs the columns to the left, then lets each slide towards the ones that it is joined to. */
function placeColumns(columns) {
  const distance = (a, b) => (a.width + b.width) / 2 + SLOT_GAP;
  const waiting = new Map(columns.map((column) => [column, column.left.size]));
  const leftToRight = columns.filter((column) => column.left.size === 0);
  for (const column of leftToRight) {
    for (const next of column.right) {
      next.x = Math.max(next.x, column.x + distance(column, next));
      waiting.set(next, waiting.get(next) - 1);
      if (waiting.get(next) === 0) leftToRight.push(next);
    }
  }
  for (const column of columns) {
    const neighbours = column.slots.flatMap((slot) => [...slot.above, ...slot.below]);
    column.joined = neighbours.map((slot) => slot.column).filter((other) => other !== column);
  }
  const slide = (column) => {
    if (column.joined.length === 0) return;
    const targets = column.joined.map((other) => other.x).sort((a, b) => a - b);
    const middle = (targets.length - 1) / 2;
    let x = clamp(column.x, targets[Math.floor(middle)], targets[Math.ceil(middle)]);
    for (const other of column.left) x = Math.max(x, other.x + distance(column, other));
    for (const other of column.right) x = Math.min(x, other.x - distance(column, other));
    column.x = x;
  };
  for (let round = 0; round < 8; ++round) leftToRight.reverse().forEach(slide);
}

/** Where the edge to `other` meets a slot: a node spreads its edges along its side, in their order. */
function portX(slot, side, other) {
  const direction = Math.sign(other.x - slot.x);
  if (slot.isLane || direction === 0) return slot.x;
  const alike = slot[side].filter((each) => Math.sign(each.x - slot.x) === direction);
  const beyond = alike.filter((each) => (each.x - other.x) * direction > 0).length;
  const reach = NODE_WIDTH / 2 - 28;
  return slot.x + direction * (reach - beyond * Math.min(16, reach / alike.length));
}

/** An SVG path from the node at the head of `trail`, down its lane, to the slot `target`. */
function edgePath(trail, target) {
  const slots = [...trail.slice(0, target.row - trail[0].row), target];
  let path = "";
  for (let i = 1; i < slots.length; ++i) {
    const [upper, lower] = [slots[i - 1], slots[i]];
    if (upper.isLane && lower.under === upper) continue;
    const [x1, y1] = [portX(upper, "below", lower), upper.y + NODE_HEIGHT];
    const [x2, y2] = [portX(lower, "above", upper), lower.isLane ? lower.y : lower.y - 7];
    const middle = (y1 + y2) / 2;
    path += `${i === 1 ? `M${x1} ${y1}` : `V${y1}`}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}`;
  }
  return `${path}v2`;
}

/** `reads[node]` lists earlier nodes. Returns each node's top left corner, the edges, and the size of it all. */
function layOut(reads) {
  const { rows, trails } = makeSlots(reads, assignRows(reads));
  orderRows(rows);
  measureDepths(rows);
  const columns = formColumns(rows);
  placeColumns(columns);
  const shift = MARGIN + most(columns, (column) => column.width / 2 - column.x);
  for (const slot of rows.flat()) {
    slot.x = slot.column.x + shift;
    slot.y = MARGIN + slot.row * ROW_PITCH;
  }
  return {
    corners: trails.map(([slot]) => ({ x: slot.x - NODE_WIDTH / 2, y: slot.y })),
    edges: reads.flatMap((sources, to) =>
      sources.map((from) => ({ from, to, path: edgePath(trails[from], trails[to][0]) })),
    ),
    width: most(columns, (column) => column.x + shift + column.width / 2) + MARGIN,
    height: (rows.length - 1) * ROW_PITCH + NODE_HEIGHT + 2 * MARGIN,
  };
}
