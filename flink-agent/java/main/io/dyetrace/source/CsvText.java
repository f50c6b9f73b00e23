package io.dyetrace.source;

import java.io.FilterReader;
import java.io.IOException;
import java.io.Reader;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.impl.CsvDecoder;

/**
 * Finds the text of the record being parsed in the decoder's own buffer. It stands between the decoder and its input,
 * to save the start of a record before the buffer is filled again.
 */
final class CsvText extends FilterReader {
    private static final VarHandle INPUT = field("_inputReader", Reader.class);
    private static final VarHandle BUFFER = field("_inputBuffer", char[].class);
    private static final VarHandle POSITION = field("_inputPtr", int.class);
    private static final VarHandle FILLED = field("_inputEnd", int.class);

    private final CsvDecoder decoder;
    private final char[] buffer;
    private int filled;
    private int start;
    private char[] saved = {};
    private int savedLength;

    private CsvText(CsvDecoder decoder, Reader input) {
        super(input == null ? nullReader() : input);
        this.decoder = decoder;
        buffer = (char[]) BUFFER.get(decoder);
        filled = Math.max((int) FILLED.get(decoder), 0);
    }

    static CsvText attach(CsvDecoder decoder) {
        Reader input = (Reader) INPUT.get(decoder);
        CsvText text = new CsvText(decoder, input);
        if (input != null) {
            INPUT.set(decoder, (Reader) text);
        }
        return text;
    }

    private static VarHandle field(String name, Class<?> type) {
        try {
            return MethodHandles.privateLookupIn(CsvDecoder.class, MethodHandles.lookup())
                    .findVarHandle(CsvDecoder.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("the CSV decoder has no " + name, e);
        }
    }

    void beginRecord() {
        start = position();
        savedLength = 0;
    }

    void endRecord(FileFetch fetch) {
        if (savedLength == 0) {
            fetch.endRecord(buffer, start, position() - start);
        } else {
            save(position());
            fetch.endRecord(saved, 0, savedLength);
        }
    }

    @Override
    public int read(char[] into, int offset, int length) throws IOException {
        save(filled);
        start = 0;
        int count = in.read(into, offset, length);
        filled = Math.max(count, 0);
        return count;
    }

    private int position() {
        return Math.min((int) POSITION.get(decoder), filled);
    }

    private void save(int end) {
        int length = end - start;
        if (savedLength + length > saved.length) {
            saved = Arrays.copyOf(saved, Math.max(savedLength + length, 2 * saved.length));
        }
        System.arraycopy(buffer, start, saved, savedLength, length);
        savedLength += length;
    }
}
