// Signs requests as docs/api.md says. Browsers withhold their own HMAC from a page that came over
// plain HTTP, which is just where the secret must not be sent.

const PRIMES = [];
for (let n = 2; PRIMES.length < 64; ++n) if (PRIMES.every((p) => n % p)) PRIMES.push(n);

// The first 32 bits after the point. In integers, since browsers may round roots differently.
function rootBits(number, degree) {
  const scaled = BigInt(number) << (32n * degree);
  let root = 0n;
  for (let bit = 1n << 36n; bit; bit >>= 1n) if ((root | bit) ** degree <= scaled) root |= bit;
  return Number(BigInt.asIntN(32, root));
}

const FIRST_STATE = PRIMES.slice(0, 8).map((prime) => rootBits(prime, 2n));
const ROUND_KEYS = PRIMES.map((prime) => rootBits(prime, 3n));

const turn = (word, bits) => (word >>> bits) | (word << (32 - bits));

function compress(state, block) {
  const words = Array.from({ length: 16 }, (_, i) => block.getInt32(4 * i));
  for (let i = 16; i < 64; ++i) {
    const [x, y] = [words[i - 15], words[i - 2]];
    const mixed = (turn(x, 7) ^ turn(x, 18) ^ (x >>> 3)) + (turn(y, 17) ^ turn(y, 19) ^ (y >>> 10));
    words.push((words[i - 16] + words[i - 7] + mixed) | 0);
  }
  const last = words.reduce(([a, b, c, d, e, f, g, h], word, i) => {
    const one =
      h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + ROUND_KEYS[i] + word;
    const two = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    return [(one + two) | 0, a, b, c, (d + one) | 0, e, f, g];
  }, state);
  return state.map((word, i) => (word + last[i]) | 0);
}

function sha256(bytes) {
  const padded = new Uint8Array(64 * Math.ceil((bytes.length + 9) / 64));
  padded.set([...bytes, 0x80]);
  new DataView(padded.buffer).setUint32(padded.length - 4, 8 * bytes.length);
  let state = FIRST_STATE;
  for (let at = 0; at < padded.length; at += 64) {
    state = compress(state, new DataView(padded.buffer, at, 64));
  }
  return state.flatMap((word) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 255));
}

// In hexadecimal.
function hmac(secret, text) {
  const [key, message] = [secret, text].map((one) => new TextEncoder().encode(one));
  const block = new Uint8Array(64);
  block.set(key.length > 64 ? sha256(key) : key);
  const hash = (pad, bytes) => sha256([...block.map((byte) => byte ^ pad), ...bytes]);
  return hash(0x5c, hash(0x36, message))
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
}

const overviewKey = (access, secret) => ({ access, secret: hmac(secret, "overview") });

const authorization = (key, target, timeMs) =>
  `Headrace ${key.access}:${timeMs}:${hmac(key.secret, `GET\n${target}\n${timeMs}\n`)}`;

