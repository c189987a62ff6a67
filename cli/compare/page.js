'use strict';
// Text from the dump reaches the page only as textContent, or drawn on a canvas.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($('data').textContent);
const {report, reasons, names, steps, reduces} = data;
const ranks = report.ranks;
const rows = ranks.length;
const columns = names.length;

function unpack(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) bytes[i] = text.charCodeAt(i);
  return new Type(bytes.buffer);
}

// Cell `column * rows + row` of each. A state is a verdict in bits 0-2, whether the rank supplied or
// produced a NaN or an infinity in bit 3, and the heat in bits 4-7.
const state = unpack(data.state, Uint8Array);
const reason = unpack(data.reason, Uint32Array);
const inputNorm = unpack(data.inputNorm, Float32Array);
const outputNorm = unpack(data.outputNorm, Float32Array);
const VERDICTS = ['', 'skip', 'pass', 'warning', 'error'];
const WARNING = 3;
const SPOILED = 8;
const verdictOf = (cell) => VERDICTS[state[cell] & 7];

// Where cells share a pixel, the highest of these is drawn: absent, skip, 16 heats, warning, error,
// and an error that is a NaN or an infinity.
const SEVERITY = Uint8Array.from({length: 256}, (_, bits) =>
  [0, 1, 2 + (bits >> 4), 18, bits & SPOILED ? 20 : 19][bits & 7]);

const flagged = [];
for (let cell = 0; cell < state.length; ++cell) {
  const column = Math.floor(cell / rows);
  if ((state[cell] & 7) >= WARNING && flagged.at(-1) !== column) flagged.push(column);
}
const stepStarts = [...steps.keys()].filter((column) => steps[column] !== steps[column - 1]);

// ---- Text ----

const counted = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
const figure = (x) => Number.isNaN(x) ? '\u2013' :
  x !== 0 && (x < 1e-3 || x >= 1e6) ? x.toExponential(3) : String(Number(x.toPrecision(5)));
const rankList = (list) => `rank${list.length > 1 ? 's' : ''} ${list.slice(0, 8).join(', ')}` +
  (list.length > 8 ? ` and ${list.length - 8} more` : '');
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), {className});
  made.append(...children);
  return made;
}
const verdictCell = (cell) =>
  element('td', '', element('i', SEVERITY[state[cell]] === 20 ? 'spoiled' : verdictOf(cell)), verdictOf(cell));

function showTip(event, text) {
  const tip = Object.assign($('tip'), {hidden: !text, textContent: text.slice(0, 600)});
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${clamp(event.clientY + 16, 0, innerHeight - tip.offsetHeight - 4)}px`;
}

// Returns a context that draws in CSS pixels.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = 'middle';
  return pen;
}

function label(pen, text, x, y, align) {
  pen.fillStyle = colour('faint');
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

// ---- The heat map ----

const LEFT = 64;
const TOP = 30;
const mapHeight = Math.min(rows * 24, 480);
const mapWidth = () => Math.max(1, $('map').clientWidth - LEFT);
const view = {first: 0, count: columns, selected: 0};
const columnAt = (event) => view.first + (event.offsetX - LEFT) / mapWidth() * view.count;

function palette() {
  const channels = (name) => [1, 3, 5].map((at) => parseInt(colour(name).substr(at, 2), 16));
  const [cold, hot] = [channels('cold'), channels('hot')];
  const heats = Array.from({length: 16}, (_, heat) => cold.map((c, i) => c + (hot[i] - c) * heat / 15));
  return [channels('card'), channels('skip'), ...heats, ...['warning', 'error', 'spoiled'].map(channels)];
}

// One pixel for each bin of cells. A bin is at least three pixels of the screen wide, so that one
// bad call among very many still shows.
function binnedImage() {
  const width = clamp(Math.floor(mapWidth() / 3), 1, view.count);
  const height = Math.min(rows, mapHeight / 2);
  const worst = new Uint8Array(width * height);
  for (let i = 0; i < view.count; ++i) {
    const x = Math.floor(i * width / view.count);
    for (let row = 0, cell = (view.first + i) * rows; row < rows; ++row, ++cell) {
      const bin = Math.floor(row * height / rows) * width + x;
      worst[bin] = Math.max(worst[bin], SEVERITY[state[cell]]);
    }
  }
  const colours = palette().map((rgb) => [...rgb, 255]);
  const image = new ImageData(width, height);
  worst.forEach((severity, bin) => image.data.set(colours[severity], 4 * bin));
  const canvas = Object.assign(document.createElement('canvas'), {width, height});
  canvas.getContext('2d').putImageData(image, 0, 0);
  return canvas;
}

function drawMap() {
  const pen = prepare($('map'), TOP + mapHeight + 2);
  const cellWidth = mapWidth() / view.count;
  const cellHeight = mapHeight / rows;
  const xOf = (column) => LEFT + (column - view.first) * cellWidth;
  pen.imageSmoothingEnabled = false;
  pen.drawImage(binnedImage(), LEFT, TOP, mapWidth(), mapHeight);

  pen.fillStyle = colour('card');
  for (let row = 1; cellHeight >= 6 && row < rows; ++row) {
    pen.fillRect(LEFT, Math.round(TOP + row * cellHeight) - 1, mapWidth(), 2);
  }
  for (let i = 1; cellWidth >= 6 && i < view.count; ++i) {
    pen.fillRect(Math.round(xOf(view.first + i)), TOP, 1, mapHeight);
  }
  for (let row = 0; row < rows; row += Math.ceil(14 / cellHeight)) {
    label(pen, `rank ${ranks[row]}`, LEFT - 8, TOP + (row + 0.5) * cellHeight, 'right');
  }
  let free = LEFT;
  stepStarts.forEach((start, i) => {
    const x = Math.max(LEFT, xOf(start));
    const shown = start >= view.first || xOf(stepStarts[i + 1] ?? columns) > LEFT + 70;
    if (!shown || x < free || x > LEFT + mapWidth() - 50) return;
    label(pen, `step ${steps[start]}`, x + 5, 9, 'left');
    if (start >= view.first) pen.fillRect(Math.round(x), 3, 1, TOP - 5);
    free = x + 76;
  });

  if (view.selected >= view.first && view.selected < view.first + view.count) {
    const middle = xOf(view.selected + 0.5);
    pen.fillStyle = pen.strokeStyle = colour('ink');
    pen.fill(new Path2D(`M${middle} ${TOP - 3} l5 -8 h-10 z`));
    pen.lineWidth = 1.5;
    if (cellWidth >= 6) pen.strokeRect(xOf(view.selected), TOP, cellWidth, mapHeight);
  }
  $('window').textContent = view.count === columns ? 'Scroll to zoom, drag to move, click to select' :
    `Calls ${view.first + 1} to ${view.first + view.count} of ${columns}`;
}

function setView(first, count) {
  view.count = clamp(Math.round(count), Math.min(8, columns), columns);
  view.first = clamp(Math.round(first), 0, columns - view.count);
  drawMap();
}

function zoom(factor, about) {
  const count = clamp(view.count * factor, Math.min(8, columns), columns);
  setView(about - (about - view.first) * count / view.count, count);
}

function select(column) {
  view.selected = column = clamp(column, 0, columns - 1);
  $('call').textContent = `step ${steps[column]} \u00b7 ${names[column]}`;
  const cells = ranks.map((_, row) => column * rows + row).filter((cell) => state[cell] !== 0);
  if (rows > 8) cells.sort((a, b) => SEVERITY[state[b]] - SEVERITY[state[a]]);
  $('members').replaceChildren(...cells.map((cell) => element('tr', '',
    element('td', 'number', ranks[cell % rows]),
    element('td', 'number', figure(inputNorm[cell])),
    element('td', 'number', figure(outputNorm[cell])),
    verdictCell(cell),
    element('td', 'wide', reasons[reason[cell]]))));
  $('previous').disabled = !(flagged[0] < column);
  $('next').disabled = !(flagged.at(-1) > column);
  const inView = view.selected >= view.first && view.selected < view.first + view.count;
  setView(inView ? view.first : column - view.count / 2, view.count);
}

function reveal(column) {
  if (view.count > 120) setView(column - 60, 120);
  select(column);
  $('map').scrollIntoView({block: 'nearest'});
}

function wireMap() {
  const map = $('map');
  let drag = null;
  map.onpointerdown = (event) => {
    drag = {x: event.clientX, first: view.first, moved: false};
    map.setPointerCapture(event.pointerId);
  };
  map.onpointermove = (event) => {
    if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 3)) {
      setView(drag.first - (event.clientX - drag.x) / mapWidth() * view.count, view.count);
    }
    const column = Math.floor(columnAt(event));
    const row = Math.floor((event.offsetY - TOP) / mapHeight * rows);
    const cell = column * rows + row;
    const inside = !drag && event.offsetX >= LEFT && row >= 0 && row < rows && state[cell];
    showTip(event, inside ? `${names[column]}\nstep ${steps[column]}, rank ${ranks[row]}: ` +
      `${verdictOf(cell)}\n${reasons[reason[cell]]}` : '');
  };
  map.onpointerup = (event) => {
    if (drag && !drag.moved && event.offsetX >= LEFT) {
      // A click near a flagged call means that call.
      const column = Math.floor(columnAt(event));
      const reach = Math.floor(4 * view.count / mapWidth());
      select(flagged.find((other) => Math.abs(other - column) <= reach) ?? column);
    }
    drag = null;
  };
  map.onpointercancel = () => drag = null;
  map.onpointerleave = $('norms').onpointerleave = (event) => showTip(event, '');
  map.addEventListener('wheel', (event) => {
    if (event.deltaY === 0 || (event.deltaY > 0 && view.count === columns)) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, columnAt(event));
  }, {passive: false});
  map.onkeydown = (event) => {
    const move = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (move) select(view.selected + move);
  };
  $('closer').onclick = () => zoom(1 / 3, view.selected + 0.5);
  $('farther').onclick = () => zoom(3, view.selected + 0.5);
  $('whole').onclick = () => setView(0, columns);
  $('previous').onclick = () => reveal(flagged.findLast((column) => column < view.selected));
  $('next').onclick = () => reveal(flagged.find((column) => column > view.selected));
  $('search').oninput = () => $('search').setCustomValidity('');
  $('search').onkeydown = (event) => {
    if (event.key !== 'Enter') return;
    const wanted = $('search').value.trim();
    for (let i = 1; i <= columns; ++i) {
      const column = (view.selected + i) % columns;
      if (names[column].includes(wanted)) return reveal(column);
    }
    $('search').setCustomValidity('No call has that in its name');
    $('search').reportValidity();
  };
}

// ---- The norms ----

// A point of the chart is a step or, in a dump of one step, a call. A rank's value there is the norm
// of all that it gave to reductions, which in training is its gradient.
const points = stepStarts.length > 1 ? stepStarts : [...names.keys()];
const pointName = (point) => points === stepStarts ? `step ${steps[points[point]]}` : `call ${point + 1}`;
const onlyReductions = reduces.includes(1);
const series = ranks.map((rank, row) => {
  const line = {rank, values: new Float64Array(points.length).fill(NaN), spoiled: []};
  points.forEach((start, point) => {
    for (let column = start; column < (points[point + 1] ?? columns); ++column) {
      const cell = column * rows + row;
      if (state[cell] & SPOILED && line.spoiled.at(-1) !== point) line.spoiled.push(point);
      if ((onlyReductions && !reduces[column]) || Number.isNaN(inputNorm[cell])) continue;
      line.values[point] = Math.hypot(line.values[point] || 0, inputNorm[cell]);
    }
  });
  return line;
});

// Of many ranks, only those that the summary names get a colour.
const COLOURS = ['#2f7ed8', '#1fa588', '#e8792b', '#c94f9b', '#7d68d6', '#8a9a1b', '#9c6b4e', '#22a7c4'];
const named = [report.first_norm_apart, report.first_not_finite, report.first_error].flatMap((e) => e?.ranks ?? []);
const coloured = series.filter((line) => rows <= COLOURS.length || named.includes(line.rank)).slice(0, COLOURS.length);
coloured.forEach((line, i) => line.colour = COLOURS[i]);

const chartWidth = () => $('norms').clientWidth - LEFT - 30;
const xOfPoint = (point) => LEFT + 10 + point / Math.max(1, points.length - 1) * (chartWidth() - 10);
const pointAt = (event) => clamp(
  Math.round((event.offsetX - LEFT - 10) / (chartWidth() - 10) * (points.length - 1)), 0, points.length - 1);

function drawNorms() {
  const [top, bottom] = [36, 186];
  const pen = prepare($('norms'), bottom + 24);
  let [low, high] = [Infinity, -Infinity];
  for (const {values} of series) {
    for (const value of values) {
      if (value > 0 && value < Infinity) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  if (low > high) [low, high] = [1, 10];
  [low, high] = [Math.floor(Math.log10(low)), Math.floor(Math.log10(high)) + 1];
  const yOf = (value) => bottom - clamp((Math.log10(value) - low) / (high - low), 0, 1) * (bottom - top);
  for (let power = low; power <= high; power += Math.ceil((high - low) / 6)) {
    label(pen, Math.abs(power) < 4 ? figure(10 ** power) : `1e${power}`, LEFT - 8, yOf(10 ** power), 'right');
    pen.fillStyle = colour('line');
    pen.fillRect(LEFT, Math.round(yOf(10 ** power)), chartWidth() + 30, 1);
  }
  for (let point = 0; point < points.length; point += Math.ceil(points.length * 90 / chartWidth())) {
    label(pen, pointName(point), xOfPoint(point), bottom + 14, 'center');
  }
  if (series.some((line) => line.spoiled.length > 0)) label(pen, 'NaN, \u221e', LEFT - 8, 14, 'right');

  pen.lineJoin = 'round';
  for (const line of [...series.filter((other) => !other.colour), ...coloured]) {
    pen.strokeStyle = pen.fillStyle = line.colour ?? colour('skip');
    pen.lineWidth = line.colour && points.length <= 1000 ? 1.75 : 1;
    // The points of one pixel become one stroke from their least to their greatest.
    const spans = new Map();
    line.values.forEach((value, point) => {
      if (Number.isNaN(value)) return;
      const x = Math.round(xOfPoint(point));
      const [least, greatest] = spans.get(x) ?? [value, value];
      spans.set(x, [Math.min(least, value), Math.max(greatest, value)]);
    });
    pen.beginPath();
    spans.forEach((ends, x) => ends.forEach((value) => pen.lineTo(x, yOf(value))));
    pen.stroke();
    if (spans.size <= 60) spans.forEach(([value], x) => pen.fillRect(x - 2, yOf(value) - 2, 4, 4));
    const y = 14 + (line.colour ? (coloured.indexOf(line) + 0.5) / coloured.length - 0.5 : 0) * 22;
    for (const x of new Set(line.spoiled.map((point) => Math.round(xOfPoint(point))))) {
      pen.stroke(new Path2D(`M${x - 3} ${y - 3} l6 6 m0 -6 l-6 6`));
    }
  }
}

function wireNorms() {
  $('normTitle').textContent = `Norm of each rank's input${onlyReductions ? ' to reductions' : ''}, ` +
    (points === stepStarts ? 'by step' : 'by call');
  $('ranks').append(...coloured.map((line) => {
    const swatch = element('i', '');
    swatch.style.background = line.colour;
    return element('span', '', swatch, `rank ${line.rank}`);
  }));
  if (coloured.length < rows) $('ranks').append(element('span', '', element('i', 'skip'), 'other ranks'));
  $('norms').onclick = (event) => reveal(points[pointAt(event)]);
  $('norms').onpointermove = (event) => {
    const point = pointAt(event);
    const highest = [...series].sort((a, b) => (b.values[point] || 0) - (a.values[point] || 0)).slice(0, 8);
    showTip(event, [pointName(point), ...highest.map((line) => `rank ${line.rank}: ${figure(line.values[point])}`)].join('\n'));
  };
}

// ---- The summary ----

const columnOf = (event) => names.findIndex((name, column) => steps[column] === event.step && name === event.call);

// Returns the column of the first card, if it has one.
function showSummary() {
  $('title').textContent = report.dump + (report.reference === null ? '' : ` against ${report.reference}`);
  document.title = `${$('title').textContent} \u00b7 sccl compare`;
  $('totals').textContent = `${counted(report.calls, 'call')} in ${counted(report.steps, 'step')} on ` +
    `${counted(rows, 'rank')}; ${report.verdicts.error.toLocaleString('en')} with errors, ` +
    `${report.verdicts.warning.toLocaleString('en')} with warnings`;
  $('notes').textContent = report.notes.map((note) => `Note: ${note}`).join('\n');
  $('ramp').textContent = report.reference === null ?
    'pass: norm like the others\u2019, up to 10 times off' : 'pass: equal, up to 100% off';

  const cards = [
    ['First NaN or infinity', 'spoiled', report.first_not_finite],
    ['First difference', 'error', report.first_difference],
    ['First norm that stands apart', 'warning', report.first_norm_apart],
  ].filter((card) => card[2]).map((card) => [...card, columnOf(card[2])]);
  const error = report.first_error && ['First error', 'error', report.first_error, columnOf(report.first_error)];
  if (error && !cards.some((card) => card[3] === error[3])) cards.push(error);
  for (const [title, tone, event, column] of cards) {
    const card = element('button', `first ${tone}`, element('b', '', title),
      element('strong', '', `Step ${event.step}, ${rankList(event.ranks)}`),
      element('span', 'name', event.call), element('span', '', event.text.split('\n')[0]));
    card.onclick = () => reveal(column);
    $('firsts').append(card);
  }
  if (cards.length === 0) {
    $('firsts').append(element('div', 'first pass', element('b', '', 'Result'), element('strong', '',
      columns === 0 ? 'The dump holds no call' : 'No NaN or infinity, and no difference')));
  }
  return cards[0]?.[3];
}

function showIssues() {
  const listed = flagged.slice(0, 500);
  $('issueSection').hidden = listed.length === 0;
  $('issueTitle').textContent = (listed.length < flagged.length ? `The first ${listed.length} of ` : '') +
    `${counted(flagged.length, 'call')} with errors or warnings`;
  $('issues').append(...listed.map((column) => {
    const cells = ranks.map((_, row) => column * rows + row);
    const worst = cells.reduce((a, b) => SEVERITY[state[b]] > SEVERITY[state[a]] ? b : a);
    const alike = cells.filter((cell) => reason[cell] === reason[worst]).map((cell) => ranks[cell % rows]);
    const row = element('tr', '', element('td', 'number', steps[column]), element('td', 'name', names[column]),
      verdictCell(worst), element('td', 'wide', `${rankList(alike)}: ${reasons[reason[worst]].split('\n')[0]}`));
    row.onclick = () => reveal(column);
    return row;
  }));
}

const firstColumn = showSummary();
if (columns === 0) {
  for (const section of document.querySelectorAll('section')) section.hidden = true;
} else {
  showIssues();
  wireMap();
  wireNorms();
  select(firstColumn ?? flagged[0] ?? 0);
  drawNorms();
  onresize = matchMedia('(prefers-color-scheme: dark)').onchange = () => {
    drawMap();
    drawNorms();
  };
}
