// Imported before a server that names only a port, so that it does not listen on every interface.

import net from "node:net";

const { listen } = net.Server.prototype;

/**
 * @param {number | string} port
 * @param {() => void} [ready]
 */
net.Server.prototype.listen = function (port, ready) {
  return listen.call(this, Number(port), "127.0.0.1", ready);
};
