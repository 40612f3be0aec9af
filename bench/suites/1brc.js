import { cityMeasurements, stationMeasurements } from "../inputs/1brc.js";
import { defineQuery } from "./define-query.js";

const floatColumns = ["min", "mean", "max"];

/** The One Billion Row Challenge, at 30 million rows. */
export const oneBillionRows = [
  defineQuery("1brc", "stations", { name: "1brc-413", input: cityMeasurements, floatColumns }),
  defineQuery("1brc", "stations", { name: "1brc-10000", input: stationMeasurements, floatColumns }),
];
