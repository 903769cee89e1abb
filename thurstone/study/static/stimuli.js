// Loads stimuli as elements with one image pixel per device pixel, so that the browser does not
// resample them.

import { retryWithBackoff } from "./network.js";

let resampler;

// Returns the direction in which a set's images are largest while any two fit in `container`, and
// the set's scale factor in CSS pixels per pixel of the original files.
export function computeLayout(container, [maxWidth, maxHeight], studyWidth) {
  const gap = parseFloat(getComputedStyle(container).columnGap);
  // One pixel is reserved for rounding to device pixels.
  const width = container.clientWidth - 1;
  const height = container.clientHeight - 1;
  const computeScale = (cellWidth, cellHeight) =>
    Math.min(Math.min(studyWidth, cellWidth) / maxWidth, cellHeight / maxHeight);
  const horizontalScale = computeScale((width - gap) / 2, height);
  const verticalScale = computeScale(width, (height - gap) / 2);
  const direction = verticalScale > horizontalScale ? "vertical" : "horizontal";
  const scale = Math.max(horizontalScale, verticalScale, 1 / Math.max(maxWidth, maxHeight));
  return { direction, scale, key: `${direction} ${scale} ${devicePixelRatio}` };
}

// Starts the worker once. If its script cannot be fetched, the next call tries again.
function getResampler() {
  resampler ??= new Promise((resolve, reject) => {
    const worker = new Worker("resampler.js");
    worker.onmessage = () => resolve(worker);
    worker.onerror = (event) => {
      resampler = undefined;
      reject(event);
    };
  });
  return resampler;
}

// Returns a canvas, or the server's resized image in a browser that does not let a page read pixels.
async function resizeImage(image, width, height, signal) {
  const colorSpace = matchMedia("(color-gamut: p3)").matches ? "display-p3" : "srgb";
  const bitmap = await createImageBitmap(image);
  const worker = await getResampler();
  const { port1, port2 } = new MessageChannel();
  worker.postMessage({ bitmap, width, height, colorSpace }, [bitmap, port2]);
  const { data: pixels } = await new Promise((resolve) => (port1.onmessage = resolve));
  port1.close();
  if (!pixels) return fetchImage(`${image.src}/${width}/${height}`, signal);

  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d", { colorSpace }).putImageData(pixels, 0, 0);
  return canvas;
}

async function fetchImage(url, signal) {
  const image = Object.assign(new Image(), { src: url, draggable: false });
  // Removing the source cancels the request, and rejects `decode`.
  const cancelRequest = () => image.removeAttribute("src");
  signal.addEventListener("abort", cancelRequest);
  await image.decode();
  signal.removeEventListener("abort", cancelRequest);
  return image;
}

function setSize(element, [deviceWidth, deviceHeight]) {
  element.style.width = `${deviceWidth / devicePixelRatio}px`;
  element.style.height = `${deviceHeight / devicePixelRatio}px`;
}

// Returns a clickable cell of the set's extent, with the stimulus at its centre.
async function loadCell(trial, index, scale, description, signal) {
  const toDevicePixels = (length) => Math.max(Math.round(length * scale * devicePixelRatio), 1);
  const size = trial.sizes[index].map(toDevicePixels);
  const image = await fetchImage(trial.pair[index], signal);
  const hasDeviceSize = image.naturalWidth === size[0] && image.naturalHeight === size[1];
  const stimulus = hasDeviceSize ? image : await resizeImage(image, ...size, signal);
  setSize(stimulus, size);
  stimulus.dataset.url = trial.pair[index];
  stimulus.setAttribute("role", "img");
  stimulus.setAttribute("aria-label", description);
  const cell = Object.assign(document.createElement("div"), { className: "cell" });
  setSize(cell, trial.extent.map(toDevicePixels));
  cell.append(stimulus);
  return cell;
}

// Returns a function that loads a trial's two cells once for each layout.
export function createStimulusCache(descriptions) {
  const entries = new Map();
  return (trial, { key, scale }) => {
    if (entries.get(trial.number)?.key !== key) {
      const cells = descriptions.map((description, index) =>
        retryWithBackoff((signal) => loadCell(trial, index, scale, description, signal)),
      );
      entries.set(trial.number, { key, cells: Promise.all(cells) });
    }
    entries.delete(trial.number - 2);
    return entries.get(trial.number).cells;
  };
}
