// The input of the One Billion Row Challenge: `station;temperature`, with one decimal digit. The names are generated.
import { defineInput } from "./define-input.js";
import { LOWER, UPPER } from "./random.js";

const ROW_COUNT = 30_000_000;
const DEVIATION = 10;

/** About one name in ten has a letter outside ASCII, as in the challenge's list of cities. */
function generateName(random, length) {
  const letters = [...(random.pickItem(UPPER) + random.generateText(LOWER, length - 1))];
  for (let index = random.nextInt(4, 12); index < length - 2; index += random.nextInt(4, 12)) letters[index] = " ";
  if (length > 1 && random.nextBoolean(0.1)) letters[random.nextInt(1, length - 1)] = random.pickItem("áéíñöüșł");
  return letters.join("");
}

function defineMeasurements(stationCount, generateLength) {
  return defineInput(`measurements-${stationCount}.txt`, ROW_COUNT, (random) => {
    const names = new Set();
    while (names.size < stationCount) names.add(generateName(random, generateLength(random)));
    const stations = [...names].map((name) => ({ name, mean: random.nextInt(-100, 300) / 10 }));
    return () => {
      const { name, mean } = random.pickItem(stations);
      // The Box-Muller transform.
      const noise = Math.sqrt(-2 * Math.log(1 - random.nextFloat())) * Math.cos(2 * Math.PI * random.nextFloat());
      return `${name};${(Math.round((mean + DEVIATION * noise) * 10) / 10 + 0).toFixed(1)}`;
    };
  });
}

/** Names of 3 to 26 characters, 8 on average. */
export const cityMeasurements = defineMeasurements(413, (random) =>
  random.nextBoolean(0.95) ? random.nextInt(1, 5) + random.nextInt(2, 7) : random.nextInt(12, 26),
);

/** Mostly short names, with a tail up to the challenge's limit of 100 bytes. */
export const stationMeasurements = defineMeasurements(10_000, (random) => 3 + Math.floor(96 * random.nextFloat() ** 7));
