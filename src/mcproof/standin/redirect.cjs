// Sends a Node server's connections to the stand-in. Before Node 24, its HTTP clients ignore proxy settings.
const net = require("node:net");

const ports = JSON.parse(process.env.MCPROOF_STAND_IN);
const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...args) {
  const options = Array.isArray(args[0]) ? args[0][0] : args[0];
  const host = options && typeof options === "object" && !options.path && options.host;
  if (!host || /^(localhost|127\.[\d.]+|::1)$/.test(host)) {
    return connect.apply(this, args);
  }
  const redirected = { ...options, host: "127.0.0.1", port: this.encrypted ? ports.https : ports.http };
  const listener = Array.isArray(args[0]) ? args[0][1] : args[1];
  return connect.call(this, redirected, listener);
};
