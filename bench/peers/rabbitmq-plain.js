// The plain loops that an operator would write with amqplib. Arguments: URL VERB COUNT
import { connect } from 'amqplib';

const [url, verb, count] = process.argv.slice(2);
const connection = await connect(url);
let left = Number(count);

async function tail(done) {
  const channel = await connection.createChannel();
  const { queue } = await channel.assertQueue('', { exclusive: true });
  await channel.bindQueue(queue, 'events', '#');
  const print = ({ content }) => {
    process.stdout.write(`${content}\n`);
    if (--left === 0) done();
  };
  await channel.consume(queue, print, { noAck: true });
  console.error('Tailing');
}

async function replay(done) {
  const channel = await connection.createConfirmChannel();
  await channel.prefetch(1000);
  await channel.consume('billing.dead', (message) => {
    const { content, properties } = message;
    channel.sendToQueue(
      properties.headers['x-death'][0].queue,
      content,
      { ...properties, mandatory: true },
      (error) => {
        if (error) throw error;
        channel.ack(message);
        if (--left === 0) channel.close().then(done);
      },
    );
  });
}

await new Promise({ tail, replay }[verb]);
await connection.close();
