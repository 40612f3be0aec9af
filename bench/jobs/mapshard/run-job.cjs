const { runJob } = require("mapshard");

const [job, input, output] = process.argv.slice(2);
runJob(job, { input, output });
