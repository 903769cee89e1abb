// A worker that resizes images in linear light. Browsers interpolate the encoded values, which
// darkens fine detail: a one-pixel checkerboard loses up to 57% of its luminance.

const NUM_CHANNELS = 4;
const ENCODING_TABLE_MAX = 65535;

// sRGB and Display P3 share this transfer function.
const DECODING_TABLE = Float32Array.from({ length: 256 }, (_, level) => {
  const value = level / 255;
  return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
});
const ENCODING_TABLE = Uint8ClampedArray.from({ length: ENCODING_TABLE_MAX + 1 }, (_, index) => {
  const linear = index / ENCODING_TABLE_MAX;
  return 255 * (linear <= 0.0031308 ? 12.92 * linear : 1.055 * linear ** (1 / 2.4) - 0.055);
});

function createContext(width, height, colorSpace) {
  const options = { colorSpace, willReadFrequently: true };
  return new OffscreenCanvas(width, height).getContext("2d", options);
}

// Protections against fingerprinting add noise to what a canvas returns, or replace it.
function canReadPixels() {
  const context = createContext(64, 64, "srgb");
  context.fillStyle = "rgb(100 100 100)";
  context.fillRect(0, 0, 64, 64);
  const { data } = context.getImageData(0, 0, 64, 64);
  return data.every((level, index) => level === (index % NUM_CHANNELS === 3 ? 255 : 100));
}

// Returns linear RGBA, premultiplied by alpha.
function decodePixels(levels) {
  const linear = new Float32Array(levels.length);
  for (let offset = 0; offset < levels.length; offset += NUM_CHANNELS) {
    const alpha = levels[offset + 3] / 255;
    linear[offset] = alpha * DECODING_TABLE[levels[offset]];
    linear[offset + 1] = alpha * DECODING_TABLE[levels[offset + 1]];
    linear[offset + 2] = alpha * DECODING_TABLE[levels[offset + 2]];
    linear[offset + 3] = alpha;
  }
  return linear;
}

function encodePixels(linear) {
  const levels = new Uint8ClampedArray(linear.length);
  for (let offset = 0; offset < linear.length; offset += NUM_CHANNELS) {
    const alpha = linear[offset + 3];
    const factor = alpha > 0 ? ENCODING_TABLE_MAX / alpha : 0;
    for (let channel = 0; channel < 3; channel++) {
      const index = Math.min(Math.round(factor * linear[offset + channel]), ENCODING_TABLE_MAX);
      levels[offset + channel] = ENCODING_TABLE[index];
    }
    levels[offset + 3] = 255 * alpha;
  }
  return levels;
}

// Resizes each row to `newWidth` with a triangle filter, and transposes the result.
function resizeRowsAndTranspose(source, width, height, newWidth) {
  const result = new Float32Array(newWidth * height * NUM_CHANNELS);
  const ratio = width / newWidth;
  const radius = Math.max(ratio, 1);
  for (let x = 0; x < newWidth; x++) {
    const center = (x + 0.5) * ratio - 0.5;
    const start = Math.max(Math.ceil(center - radius), 0);
    const end = Math.min(Math.floor(center + radius), width - 1);
    const weights = Float64Array.from(
      { length: end - start + 1 },
      (_, tap) => 1 - Math.abs(start + tap - center) / radius,
    );
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let y = 0; y < height; y++) {
      const sourceOffset = (y * width + start) * NUM_CHANNELS;
      const resultOffset = (x * height + y) * NUM_CHANNELS;
      for (let channel = 0; channel < NUM_CHANNELS; channel++) {
        let sum = 0;
        for (let tap = 0; tap < weights.length; tap++) {
          sum += weights[tap] * source[sourceOffset + tap * NUM_CHANNELS + channel];
        }
        result[resultOffset + channel] = sum / total;
      }
    }
  }
  return result;
}

function resizeBitmap({ bitmap, width, height, colorSpace }) {
  const context = createContext(bitmap.width, bitmap.height, colorSpace);
  context.drawImage(bitmap, 0, 0);
  const source = context.getImageData(0, 0, bitmap.width, bitmap.height);
  const linear = decodePixels(source.data);
  const transposed = resizeRowsAndTranspose(linear, source.width, source.height, width);
  const resized = resizeRowsAndTranspose(transposed, source.height, width, height);
  return new ImageData(encodePixels(resized), width, height, { colorSpace: source.colorSpace });
}

// Replies on the request's port with an ImageData, or with null if this browser cannot resize.
onmessage = ({ data: request, ports: [port] }) => {
  let pixels = null;
  try {
    if (canReadPixels()) pixels = resizeBitmap(request);
  } finally {
    port.postMessage(pixels, pixels ? [pixels.data.buffer] : []);
    request.bitmap.close();
  }
};
postMessage("ready");
