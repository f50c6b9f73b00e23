package io.dyetrace.send;

import io.dyetrace.agent.Options;
import io.dyetrace.wire.CollectorFrame;
import io.dyetrace.wire.SenderFrame;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;

/** One socket to the collector, in frames. One thread may read while another writes. */
final class Connection implements AutoCloseable {
    private static final int GREETING_TIMEOUT_MS = 10_000;
    private static final int MAX_INCOMING_BYTES = 1 << 20;

    private final Socket plain;
    private final DataInputStream in;
    private final DataOutputStream out;

    private Connection(Socket plain, Socket socket) throws IOException {
        this.plain = plain;
        in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        out = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream()));
    }

    static Connection open(Options options) throws IOException {
        Socket plain = new Socket();
        try {
            plain.connect(new InetSocketAddress(options.host(), options.port()), GREETING_TIMEOUT_MS);
            plain.setTcpNoDelay(true);
            plain.setKeepAlive(true);
            plain.setSoTimeout(GREETING_TIMEOUT_MS);
            return new Connection(plain, options.tlsCa().isEmpty() ? plain : secure(plain, options));
        } catch (IOException | GeneralSecurityException e) {
            plain.close();
            throw new IOException(e.getMessage(), e);
        }
    }

    private static Socket secure(Socket plain, Options options) throws IOException, GeneralSecurityException {
        KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
        trusted.load(null, null);
        try (InputStream pem = Files.newInputStream(Path.of(options.tlsCa()))) {
            for (Certificate certificate :
                    CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
                trusted.setCertificateEntry("ca-" + trusted.size(), certificate);
            }
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(trusted);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        SSLSocket socket =
                (SSLSocket) context.getSocketFactory().createSocket(plain, options.host(), options.port(), true);
        SSLParameters parameters = socket.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        socket.setSSLParameters(parameters);
        return socket;
    }

    /** After the greeting, the collector may be silent for any length of time. */
    void greeted() throws IOException {
        plain.setSoTimeout(0);
    }

    void write(SenderFrame frame) throws IOException {
        out.writeInt(frame.getSerializedSize());
        frame.writeTo(out);
        out.flush();
    }

    CollectorFrame read() throws IOException {
        int length = in.readInt();
        if (length < 0 || length > MAX_INCOMING_BYTES) {
            throw new IOException("it does not speak the trace protocol");
        }
        byte[] frame = new byte[length];
        in.readFully(frame);
        CollectorFrame parsed = CollectorFrame.parseFrom(frame);
        if (parsed.hasRefusal()) {
            throw new IOException("it refused: " + parsed.getRefusal().getReason());
        }
        return parsed;
    }

    boolean isClosed() {
        return plain.isClosed();
    }

    @Override
    public void close() {
        try {
            plain.close();
        } catch (IOException alreadyBroken) {
            // Nothing is left to release.
        }
    }
}
